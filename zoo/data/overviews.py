"""Overviews that average some bands of a file, and pick the values of the others."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from xml.etree import ElementTree

import rasterio
import rasterio.shutil
from rasterio.enums import Resampling

from zoo.runtime.threads import thread_count


def overview_factors(shape: Sequence[int], tile: int) -> list[int]:
    """Down to the first overview that fits in one tile."""
    return [2 << power for power in range(((max(shape) - 1) // tile).bit_length())]


def with_overviews(source: Path, methods: Sequence[str], tile: int, folder: Path) -> Path:
    """A VRT in `folder` that shows `source`, with overviews made by each band's own method.

    GDAL resamples all bands of a file alike, so the bands of each method get a file of their own.
    """
    rasterio.shutil.copy(source.absolute(), whole := folder / "whole.vrt", driver="VRT")
    root = ElementTree.parse(whole).getroot()
    bands = [*zip(root.iterfind("VRTRasterBand"), methods, strict=True)]
    for method in dict.fromkeys(methods):
        own, part = [band for band, each in bands if each == method], deepcopy(root)
        part[:] = [each for each in part if each.tag != "VRTRasterBand"] + deepcopy(own)
        for number, band in enumerate(part.iterfind("VRTRasterBand"), 1):
            band.set("band", str(number))
        ElementTree.ElementTree(part).write(path := folder / f"{method}.vrt", encoding="utf-8")
        for level in range(1, _build(path, method, tile) + 1):
            name = f"GTIFF_DIR:{level}:{path.absolute()}.ovr"
            for number, band in enumerate(own, 1):
                overview = ElementTree.SubElement(band, "Overview")
                ElementTree.SubElement(overview, "SourceFilename").text = name
                ElementTree.SubElement(overview, "SourceBand").text = str(number)
    ElementTree.ElementTree(root).write(whole, encoding="utf-8")
    return whole


def _build(path: Path, method: str, tile: int) -> int:
    settings = rasterio.Env(
        GDAL_NUM_THREADS=thread_count(),
        GDAL_TIFF_OVR_BLOCKSIZE=tile,
        BIGTIFF_OVERVIEW="YES",
        INTERLEAVE_OVERVIEW="BAND",
        SPARSE_OK_OVERVIEW="YES",
    )
    with settings, rasterio.open(path, "r+") as dataset:
        dataset.build_overviews(
            factors := overview_factors(dataset.shape, tile), Resampling[method]
        )
    return len(factors)
