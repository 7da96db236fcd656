"""From tiles to the files that were asked for: GeoTIFFs, COG mosaics, NetCDF or Zarr."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.windows import Window

from zoo.data.dates import Date, span_of
from zoo.data.stack import bounded_cache
from zoo.data.tile_files import write_vrt
from zoo.data.writer import Layout, copy_as_cog
from zoo.mapping.mapper import Counts, Mapper
from zoo.mapping.tiles import STORE, Finished, Tiles
from zoo.runtime.cluster import current_cluster
from zoo.runtime.errors import warn
from zoo.runtime.files import PathLike, whole_file
from zoo.runtime.outputs import FOLDER_MARKS, whole_outputs
from zoo.runtime.progress import counted

CUBES, MOSAIC = (".nc", ".zarr"), ".vrt"
_TILES_PER_THREAD = 4


def write_map_files(
    mapper: Mapper,
    dates: Sequence[Date | None],
    paths: Sequence[Path],
    overwrite: bool,
    inputs: Sequence[PathLike],
    identity: str | None,
    out: Path,
) -> Counts:
    """`paths` are one for each date, or one cube. `out` is how the user named them."""
    suffix, paths = paths[0].suffix.lower(), [path.absolute() for path in paths]
    outputs, folders = outputs_of(paths)
    with whole_outputs(outputs, overwrite, inputs, identity, folders, out) as work:
        if (work.kept / "moving").exists():  # some of its files have left
            shutil.rmtree(work.kept)
            work.kept.mkdir()
        kind = {MOSAIC: "cog", ".zarr": "zarr"}.get(suffix, "plain")
        tiles = Tiles(mapper, dates, mapper.layout, work.kept, kind)  # type: ignore[arg-type]
        make: Any = {MOSAIC: partial(_mosaics, paths), ".zarr": _store, ".nc": _cube}.get(suffix)
        made = (make or _geotiffs)(tiles)
        by_date = {date: tiles.finished(place).counts for place, date in enumerate(dates)}
        mapper.report(counts := sum(by_date.values(), Counts()))
        if empty := [date for date, own in by_date.items() if date and not own.cells]:
            warn(f"No cell has the values that the model needs in {span_of(empty)}.")
        (work.kept / "moving").touch()
        for name, path in zip(outputs, made, strict=True):
            path.rename(work.draft / name)
    return counts


def outputs_of(paths: Sequence[Path]) -> tuple[dict[str, Path], dict[str, Path]]:
    """All that is written for these paths, and the folders among it, by their names in a draft."""
    suffix = paths[0].suffix.lower()
    outputs = {f"{place}{suffix}": path for place, path in enumerate(paths)}
    folders = {str(place): _tile_folder(path) for place, path in enumerate(paths)}
    folders = folders if suffix == MOSAIC else outputs if suffix == ".zarr" else {}
    return folders | outputs, folders


def _tile_folder(vrt: Path) -> Path:
    return vrt.with_name(f"{vrt.stem}_tiles")


def _geotiffs(tiles: Tiles) -> list[Path]:
    """A few dates at a time, since plain tiles are large."""
    paths = [tiles.folder / f"{place}.tif" for place in range(len(tiles.dates))]
    lacking = [place for place, path in enumerate(paths) if not path.exists()]
    cluster = current_cluster()
    at_once = -(-_TILES_PER_THREAD * cluster.threads // len(tiles.windows)) if cluster else 1
    for places in counted([*batched(lacking, at_once, strict=False)], "Mapping"):
        tiles.make(places)
        joins = [(_vrt_of(tiles, place, tiles.finished(place)), paths[place]) for place in places]
        join = partial(_join, tiles.layout)
        list(cluster.map(join, joins) if cluster else map(join, joins))
        for place in places:
            shutil.rmtree(tiles.folder / str(place), ignore_errors=True)
    return paths


def _join(layout: Layout, paths: tuple[Path, Path]) -> None:
    with whole_file(paths[1], True) as draft, bounded_cache():
        copy_as_cog(paths[0], draft, layout)


def _mosaics(outputs: Sequence[Path], tiles: Tiles) -> list[Path]:
    places = range(len(tiles.dates))
    tiles.make(places)
    folders, vrts = [tiles.folder / str(place) for place in places], []
    for place, folder in enumerate(folders):
        done, final = tiles.finished(place), tiles.folder / _tile_folder(outputs[place]).name
        for stray in set(folder.iterdir()) - set(done.files):  # drafts of workers that were killed
            shutil.rmtree(stray, ignore_errors=True)
        names = os.linesep.join(file.name for file in done.files)
        (folder / FOLDER_MARKS[1]).write_text(names, encoding="utf-8")
        moved = {final / file.name: window for file, window in done.files.items()}
        vrts.append(_vrt_of(tiles, place, replace(done, files=moved), overviews=True))
    return folders + vrts


def _vrt_of(tiles: Tiles, place: int, done: Finished, overviews: bool = False) -> Path:
    tags = tiles.mapper.tags(tiles.dates[place], done.counts)
    path = tiles.folder / f"{place}.vrt"
    write_vrt(path, tiles.layout, done.files, tags, overviews, done.statistics)
    return path


def _store(tiles: Tiles) -> list[Path]:
    from zoo.data.cubes.zarr_writer import create_store, finish_store

    if not (path := tiles.folder / STORE).exists():
        draft, dates = path.with_suffix(".draft"), [date for date in tiles.dates if date]
        create_store(draft, tiles.layout, dates, tiles.mapper.stack.block_shape)
        draft.rename(path)
    tiles.make(places := range(len(tiles.dates)))
    for stray in path.rglob("*.partial"):
        stray.unlink()
    finish_store(path, _cube_tags(tiles, map(tiles.finished, places)))
    return [path]


def _cube(tiles: Tiles) -> list[Path]:
    path, places = tiles.folder / "0.nc", range(len(tiles.dates))
    cluster = current_cluster()
    for own in [places] if cluster else counted([[place] for place in places], "Mapping"):
        tiles.make(own)
    done = [tiles.finished(place) for place in places]
    files, tags = [each.files for each in done], _cube_tags(tiles, done)
    write: Callable[[], None] = partial(_write_cube, path, tiles.layout, tiles.dates, files, tags)
    cluster.call(write) if cluster else write()
    return [path]


def _write_cube(
    path: Path, layout: Layout, dates: Sequence, files: list[dict[Path, Window]], tags: dict
) -> None:
    from zoo.data.cubes.writer import write_cube

    def blocks() -> Iterator[tuple[int, Window, np.ndarray]]:
        for place, own in enumerate(files):
            for file, window in own.items():
                with rasterio.open(file) as dataset:
                    yield place, window, dataset.read()

    options = {"units": layout.units, "tags": tags, "overwrite": True}
    write_cube(path, layout.grid, layout.names, dates, blocks(), **options)  # type: ignore[arg-type]


def _cube_tags(tiles: Tiles, done: Iterable[Finished]) -> dict[str, object]:
    return tiles.mapper.tags(None, sum((each.counts for each in done), Counts()))
