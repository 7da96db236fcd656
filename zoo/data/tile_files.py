"""A raster as tiles, each a file of its own, and the VRT that joins them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
from rasterio.io import MemoryFile
from rasterio.windows import Window

from zoo.data.band_statistics import Statistics
from zoo.data.overviews import overview_factors
from zoo.data.writer import TILE, Layout, write_blocks
from zoo.runtime.files import written_whole


def write_plain_tile(
    path: Path, layout: Layout, blocks: Iterable[tuple[Window, np.ndarray]]
) -> list[Statistics]:
    """Not compressed, for a tile that is soon read again."""
    # Through memory, since GDAL does not tell of a full disk when it closes a file.
    with MemoryFile() as memory:
        statistics = write_blocks(memory.name, layout, blocks, {})
        with written_whole(path) as draft:
            draft.write_bytes(memory.getbuffer())
    return statistics


def write_vrt(
    path: Path,
    layout: Layout,
    tiles: Mapping[Path, Window],
    tags: Mapping[str, object],
    overviews: bool = False,
    statistics: Sequence[Statistics] = (),
) -> None:
    """`tiles` lie in or below its own folder. Cells outside them are nodata."""
    grid = layout.grid
    root = Element("VRTDataset", rasterXSize=str(grid.width), rasterYSize=str(grid.height))
    if grid.crs is not None:
        SubElement(root, "SRS").text = grid.crs.to_wkt()
    SubElement(root, "GeoTransform").text = ", ".join(map(str, grid.transform.to_gdal()))
    _add_tags(root, tags)
    band_tags = layout.band_tags(statistics)
    for number, (name, unit) in enumerate(zip(layout.names, layout.units, strict=True), 1):
        sizes = {"blockXSize": str(TILE), "blockYSize": str(TILE)}
        band = SubElement(root, "VRTRasterBand", sizes, dataType="Float32", band=str(number))
        for tag, text in {"Description": name, "UnitType": unit, "NoDataValue": "nan"}.items():
            SubElement(band, tag).text = text
        if band_tags:
            _add_tags(band, band_tags[number - 1])
        for file, window in tiles.items():
            _add_source(band, file.relative_to(path.parent), number, window)
    if overviews and (factors := overview_factors((grid.height, grid.width), TILE)):
        # One method serves all bands. It picks from the tiles' overviews, so means stay means.
        method = "nearest" if "nearest" in layout.resampling else "average"
        SubElement(root, "OverviewList", resampling=method).text = " ".join(map(str, factors))
    with written_whole(path) as draft:
        ElementTree(root).write(draft, encoding="utf-8")


def _add_tags(owner: Element, tags: Mapping[str, object]) -> None:
    metadata = SubElement(owner, "Metadata")
    for key, value in tags.items():
        SubElement(metadata, "MDI", key=key).text = str(value)


def _add_source(band: Element, file: Path, number: int, window: Window) -> None:
    left, top, width, height = map(str, window.flatten())
    source = SubElement(band, "SimpleSource")
    SubElement(source, "SourceFilename", relativeToVRT="1").text = file.as_posix()
    SubElement(source, "SourceBand").text = str(number)
    SubElement(source, "SrcRect", xOff="0", yOff="0", xSize=width, ySize=height)
    SubElement(source, "DstRect", xOff=left, yOff=top, xSize=width, ySize=height)
