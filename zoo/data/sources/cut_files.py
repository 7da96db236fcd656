"""Files that are cut short, and that GDAL would read all the same."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import RasterioIOError


@contextmanager
def requiring_all_tags() -> Iterator[None]:
    """Of a TIFF that ends within its tags, GDAL only logs that it has lost the scale or nodata."""
    thread, lost, logger = threading.get_ident(), [], logging.getLogger("rasterio._env")

    def note(record: logging.LogRecord) -> bool:
        if record.thread == thread and "IO error during reading of" in record.getMessage():
            lost.append(record)
        return True

    logger.addFilter(note)
    try:
        yield
    finally:
        logger.removeFilter(note)
    if lost:
        raise RasterioIOError("its tags are cut short")


def check_length(dataset: rasterio.DatasetReader, file: Path) -> None:
    """What is cut off an ENVI file would read as zeros."""
    header = dataset.tags(ns="ENVI") if dataset.driver == "ENVI" and file.is_file() else {}
    if header and header.get("file_compression", "0") == "0":
        cell = sum(np.dtype(dtype).itemsize for dtype in dataset.dtypes)
        length = int(header.get("header_offset", 0)) + cell * dataset.height * dataset.width
        if file.stat().st_size < length:
            raise RasterioIOError("it is cut short")
