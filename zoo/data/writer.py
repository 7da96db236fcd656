"""The one raster writer: blocks in, a Cloud Optimized GeoTIFF out."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import OverviewCreationError
from rasterio.windows import Window

from zoo.data.band_statistics import Statistics
from zoo.data.grid import Grid
from zoo.data.overviews import with_overviews
from zoo.runtime.errors import InputError
from zoo.runtime.files import PathLike, check_output, whole_file
from zoo.runtime.threads import thread_count

TILE = 512
COG_OPTIONS = {
    "blocksize": TILE,
    "compress": "deflate",
    "level": 1,
    "predictor": "floating_point",
    "overview_resampling": "average",
    "bigtiff": "if_safer",
    "sparse_ok": True,
}


@dataclass(frozen=True)
class Layout:
    """`block_height` is that of the windows to come, so that each fills whole tiles of a file."""

    grid: Grid
    names: Sequence[str]
    units: Sequence[str | None]
    block_height: int = TILE
    classes: Collection[str] = ()

    @property
    def resampling(self) -> list[str]:
        """How each band's overviews are made."""
        return ["nearest" if name in self.classes else "average" for name in self.names]

    def band_tags(self, statistics: Iterable[Statistics]) -> list[dict[str, float]]:
        return [each.tags(self.grid.height * self.grid.width) for each in statistics]


def check_raster_path(out: PathLike, overwrite: bool, inputs: Iterable[PathLike]) -> None:
    if Path(out).suffix.lower() not in (".tif", ".tiff"):
        raise InputError(f"A map is a GeoTIFF, so {out} cannot be its name. End it in .tif.")
    check_output(out, overwrite, inputs)


def write_raster(
    path: PathLike,
    grid: Grid,
    names: Sequence[str],
    blocks: Iterable[tuple[Window, np.ndarray]],
    *,
    block_height: int = TILE,
    classes: bool | Collection[str] = False,
    units: Sequence[str | None] = (),
    tags: Mapping[str, object] | None = None,
    overwrite: bool = False,
) -> list[Statistics]:
    """Write float32 bands and their statistics. NaN, and cells that no block gives, are nodata.

    Parameters
    ----------
    blocks
        Windows with their values as (band, row, column).
    block_height
        The windows' height, so that each fills whole tiles of the intermediate file.
    classes
        The bands whose overviews must pick values rather than average them, or True for all.
    tags
        Metadata. It is read after the last block, so the blocks may still add to it.
    """
    picked = names if classes is True else classes or ()
    layout = Layout(grid, names, tuple(units) or (None,) * len(names), block_height, picked)
    with whole_file(path, overwrite) as draft:
        # GDAL can only copy into a COG, so the blocks go to a plain tiled file first.
        tiled = draft.with_name(f"{draft.name}.blocks")
        statistics = write_blocks(tiled, layout, blocks, {} if tags is None else tags)
        copy_as_cog(tiled, draft, layout)
    return statistics


def write_blocks(
    path: PathLike,
    layout: Layout,
    blocks: Iterable[tuple[Window, np.ndarray]],
    tags: Mapping[str, object],
) -> list[Statistics]:
    grid, statistics = layout.grid, [Statistics()] * len(layout.names)
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        height=grid.height,
        width=grid.width,
        count=len(layout.names),
        dtype="float32",
        nodata=np.nan,
        crs=None if grid.crs is None else grid.crs.to_wkt(),
        transform=grid.transform,
        tiled=True,
        blockysize=max(16, min(layout.block_height, TILE)),
        blockxsize=TILE,
        interleave="band",
        sparse_ok=True,
        bigtiff="if_safer",
    ) as dataset:
        dataset.descriptions, dataset.units = tuple(layout.names), tuple(layout.units)
        for window, values in blocks:
            dataset.write(stored := values.astype(np.float32, copy=False), window=window)
            for place, band in enumerate(stored):
                statistics[place] += Statistics.of(band)
        dataset.update_tags(**tags)
        for number, own in enumerate(layout.band_tags(statistics), 1):
            dataset.update_tags(number, **own)
    return statistics


def copy_as_cog(source: Path, path: Path, layout: Layout) -> None:
    methods = layout.resampling
    options = COG_OPTIONS | {"overview_resampling": methods[0]}
    try:
        # By default GDAL compresses the overviews twice.
        with rasterio.Env(COG_TMP_COMPRESSION="NONE"), ExitStack() as drafts:
            if len(set(methods)) > 1 and max(layout.grid.height, layout.grid.width) > TILE:
                folder = drafts.enter_context(TemporaryDirectory(dir=path.parent))
                source = with_overviews(source, methods, TILE, Path(folder))
            rasterio.shutil.copy(source, path, driver="COG", num_threads=thread_count(), **options)
    except (CPLE_BaseError, OverviewCreationError) as error:
        raise OSError(f"{path.name} cannot be written ({error})") from error
