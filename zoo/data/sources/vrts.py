"""What a VRT is made of."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import rasterio
from rasterio.windows import Window

from zoo.runtime.paths import files_of_vrt

# Left, top, width and height, in cells that need not be whole.
type Rectangle = list[float]
# GDAL remembers a source that would not open, under the memory address of the VRT that asked.
# Keeping those VRTs, until its pool of 100 has forgotten them, gives each try another address.
_failed: deque[rasterio.DatasetReader] = deque(maxlen=128)


def set_aside(dataset: rasterio.DatasetReader) -> None:
    """In place of closing a VRT whose read has failed."""
    _failed.append(dataset)


def confirm_read(dataset: rasterio.DatasetReader, indexes: Sequence[int], window: Window) -> None:
    """A remembered failure has no message, so rasterio returns nodata. A checksum raises."""
    for index in indexes if _failed else ():
        dataset.checksum(index, window)


def files_behind(dataset: rasterio.DatasetReader) -> list[str]:
    """A VRT and its sources, also through other local VRTs."""
    files = list(dataset.files)
    seen = {Path(file).resolve() for file in files}
    for file in files:  # which grows
        if file != dataset.name and file.lower().endswith(".vrt") and Path(file).is_file():
            new = {Path(each).resolve(): each for each in files_of_vrt(file)}
            files += [each for path, each in new.items() if path not in seen]
            seen |= new.keys()
    return files


def source_rectangles(dataset: rasterio.DatasetReader) -> dict[int, list[Rectangle]]:
    """Where the sources lie, for each band of a VRT that has no nodata value to put elsewhere."""
    found = {}
    for index, nodata in enumerate(dataset.nodatavals if dataset.driver == "VRT" else (), 1):
        texts = dataset.tags(index, ns="vrt_sources").values() if nodata is None else ()
        places = [ElementTree.fromstring(text).find("DstRect") for text in texts]
        stated = [place.attrib for place in places if place is not None]
        if places and len(stated) == len(places):
            sides = "xOff", "yOff", "xSize", "ySize"
            found[index] = [[float(each[side]) for side in sides] for each in stated]
    return found


def covered(rectangles: list[Rectangle], window: Window) -> np.ndarray:
    """Which cells of a window have their centre in one of the rectangles."""
    table, size = np.array(rectangles), (window.width, window.height)
    corner = table[:, :2] - (window.col_off, window.row_off)
    starts, ends = (np.rint(at).clip(0, size).astype(int) for at in (corner, corner + table[:, 2:]))
    cells = np.zeros(size[::-1], bool)
    for left, top, right, bottom in np.hstack([starts, ends])[(starts < ends).all(axis=1)]:
        cells[top:bottom, left:right] = True
    return cells
