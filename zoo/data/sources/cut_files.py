"""Files that are cut short, and that GDAL would read all the same."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import RasterioIOError

# 0 is no answer at all. A store may say 403 for a file that it does not have.
_SIDECAR_FAILED = r"HTTP response code on (\S+\.(?:aux\.xml|msk)): (0|408|429|5\d\d)\b"


@contextmanager
def requiring_all_tags() -> Iterator[None]:
    """GDAL only logs that it has lost the scale, nodata or mask: of a TIFF that ends within its
    tags, or because a server failed on the file beside it.
    """
    thread, lost, logger = threading.get_ident(), [], logging.getLogger("rasterio._env")

    def note(record: logging.LogRecord) -> bool:
        message = record.getMessage() if record.thread == thread else ""
        if "IO error during reading of" in message:
            lost.append("its tags are cut short")
        elif found := re.search(_SIDECAR_FAILED, message):
            lost.append(f"the server fails on {found[1]}, which may mark its missing cells")
        return True

    logger.addFilter(note)
    try:
        yield
    finally:
        logger.removeFilter(note)
    if lost:
        raise RasterioIOError(lost[0])


def check_length(dataset: rasterio.DatasetReader, file: Path) -> None:
    """What is cut off an ENVI file would read as zeros."""
    header = dataset.tags(ns="ENVI") if dataset.driver == "ENVI" and file.is_file() else {}
    if header and header.get("file_compression", "0") == "0":
        cell = sum(np.dtype(dtype).itemsize for dtype in dataset.dtypes)
        length = int(header.get("header_offset", 0)) + cell * dataset.height * dataset.width
        if file.stat().st_size < length:
            raise RasterioIOError("it is cut short")
