"""Mapping tile by tile into files. A finished tile is never mapped again."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

import numpy as np
from rasterio.windows import Window

from zoo.data.band_statistics import Statistics
from zoo.data.dates import Date
from zoo.data.stack import bounded_cache
from zoo.data.tile_files import write_plain_tile
from zoo.data.writer import Layout, write_raster
from zoo.mapping.engine import tile_shape
from zoo.mapping.mapper import Counts, Mapper
from zoo.runtime.cluster import current_cluster
from zoo.runtime.errors import InputError
from zoo.runtime.files import written_whole
from zoo.runtime.progress import progress

STORE = "store.zarr"


@dataclass(frozen=True)
class Finished:
    """The `files` are those of the tiles that have any value."""

    files: dict[Path, Window]
    counts: Counts
    statistics: list[Statistics]


@dataclass(frozen=True)
class Tiles:
    """A tile is "plain", a "cog", or chunks of the "zarr" store. A file of its counts ends it."""

    mapper: Mapper
    dates: Sequence[Date | None]
    layout: Layout
    folder: Path
    kind: Literal["plain", "cog", "zarr"]

    @cached_property
    def windows(self) -> list[Window]:
        return self.layout.grid.blocks(tile_shape(self.mapper.stack))

    def finished(self, position: int) -> Finished:
        """What one date's tiles hold, once all are made."""
        files, counts, bands = {}, Counts(), [Statistics() for _ in self.layout.names]
        # In the tiles' order, so the sums do not depend on who wrote which, or when.
        for number, window in enumerate(self.windows):
            record = _record(path := self._path(position, number))
            if record["cells"]:
                files[path] = window
            counts += Counts(record["cells"], Counter(record["unseen"]))
            for band, stored in enumerate(record["statistics"]):
                bands[band] += Statistics(*stored)
        return Finished(files, counts, bands)

    def make(self, positions: Sequence[int]) -> None:
        """Those that these dates still lack."""
        lacking = [
            (position, number)
            for position in positions
            for number in range(len(self.windows))
            if not _is_finished(self._path(position, number))
        ]
        if (cluster := current_cluster()) is None:
            for position, own in groupby(lacking, key=lambda tile: tile[0]):
                self._make(position, [number for _, number in own])
            return
        with progress("Mapping", len(lacking)) as advance:
            for done, _ in cluster.map(self, lacking):
                if not _is_finished(self._path(*lacking[done])):
                    raise InputError(
                        f"A worker wrote in {self.folder}, but its file is not here. Give --out a "
                        "folder that this machine and the workers share, under the same path."
                    )
                advance()

    def __call__(self, tile: tuple[int, int]) -> None:
        with bounded_cache():
            self._make(tile[0], [tile[1]])

    def _make(self, position: int, numbers: list[int]) -> None:
        stack = self.mapper.stack
        blocks = [stack.grid.blocks(stack.block_shape, self.windows[each]) for each in numbers]
        wanted = [window for own in blocks for window in own]
        # One stream for all tiles, so that threads map the next while this one is written.
        with closing(self.mapper.blocks(self.dates[position], wanted)) as stream:
            for number, own in zip(numbers, blocks, strict=True):
                found = [next(stream) for _ in own]
                counts = sum((each for _, _, each in found), Counts())
                path = self._path(position, number)
                path.parent.mkdir(exist_ok=True)
                mapped = [(window, values) for window, values, each in found if each.cells]
                bands = self._write(path, position, self.windows[number], mapped) if mapped else []
                record = vars(counts) | {"bytes": _size(path), "statistics": [*map(astuple, bands)]}
                with written_whole(_counts_file(path)) as draft:
                    draft.write_text(json.dumps(record), encoding="utf-8")

    def _write(
        self, path: Path, position: int, tile: Window, blocks: list[tuple[Window, np.ndarray]]
    ) -> list[Statistics]:
        layout = replace(self.layout, grid=self.layout.grid.part(tile))
        if self.kind == "zarr":
            from zoo.data.cubes.zarr_writer import write_chunks

            write_chunks(self.folder / STORE, layout.names, position, blocks)
            return []
        if self.kind == "plain":
            return write_plain_tile(path, layout, _within(tile, blocks))
        tags = self.mapper.tags(self.dates[position], Counts())
        return write_raster(
            path, blocks=_within(tile, blocks), tags=tags, overwrite=True, **vars(layout)
        )

    def _path(self, position: int, number: int) -> Path:
        window = self.windows[number]
        return self.folder / str(position) / f"r{window.row_off}_c{window.col_off}.tif"


def _counts_file(tile: Path) -> Path:
    return tile.parent.parent / f"{tile.parent.name}-{tile.stem}.json"


def _record(tile: Path) -> dict[str, Any]:
    return json.loads(_counts_file(tile).read_text(encoding="utf-8"))


def _is_finished(tile: Path) -> bool:
    """After a power cut, a file may have its name but not its content."""
    try:
        return _record(tile)["bytes"] == _size(tile)
    except OSError, ValueError:
        return False


def _size(tile: Path) -> int | None:
    return tile.stat().st_size if tile.exists() else None


def _within(
    tile: Window, blocks: list[tuple[Window, np.ndarray]]
) -> Iterator[tuple[Window, np.ndarray]]:
    for window, values in blocks:
        left, top = window.col_off - tile.col_off, window.row_off - tile.row_off
        yield Window(left, top, window.width, window.height), values
