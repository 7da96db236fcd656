"""The one raster writer: blocks in, a Cloud Optimized GeoTIFF out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.windows import Window

from zoo.data.grid import Grid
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
    classes: bool = False,
    units: Sequence[str | None] = (),
    tags: Mapping[str, object] | None = None,
    overwrite: bool = False,
) -> None:
    """Write float32 bands with NaN as nodata. Cells that no block gives are nodata.

    Parameters
    ----------
    blocks
        Windows with their values as (band, row, column).
    block_height
        The windows' height, so that each fills whole tiles of the intermediate file.
    classes
        Whether overviews must pick values rather than average them.
    tags
        Metadata. It is read after the last block, so the blocks may still add to it.
    """
    layout = Layout(grid, names, tuple(units) or (None,) * len(names), block_height)
    with whole_file(path, overwrite) as draft:
        # GDAL can only copy into a COG, so the blocks go to a plain tiled file first.
        tiled = draft.with_name(f"{draft.name}.blocks")
        write_blocks(tiled, layout, blocks, {} if tags is None else tags)
        copy_as_cog(tiled, draft, classes)


def write_blocks(
    path: PathLike,
    layout: Layout,
    blocks: Iterable[tuple[Window, np.ndarray]],
    tags: Mapping[str, object],
) -> None:
    grid = layout.grid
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
            dataset.write(values, window=window)
        dataset.update_tags(**tags)


def copy_as_cog(source: Path, path: Path, classes: bool = False) -> None:
    options = COG_OPTIONS | ({"overview_resampling": "nearest"} if classes else {})
    try:
        # By default GDAL compresses the overviews twice.
        with rasterio.Env(COG_TMP_COMPRESSION="NONE"):
            rasterio.shutil.copy(source, path, driver="COG", num_threads=thread_count(), **options)
    except CPLE_BaseError as error:
        raise OSError(f"{path.name} cannot be written ({error})") from error
