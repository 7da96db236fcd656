"""JPEG 2000 tiles, which are large and slow to decode, decoded once for all blocks and threads."""

import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window, intersection

from zoo.data.grid import slices_within
from zoo.data.sources.base import Band, Source


class DecodedOnce:
    """Keeps each tile that was asked for on disk: a row of them would overflow GDAL's cache."""

    def __init__(self, source: Source, scratch: Path) -> None:
        self.label, self.grid, self.bands = source.label, source.grid, source.bands
        self.block_shape = (1, 1)  # any shape of window costs the same
        self._source = source
        self._folder = tempfile.TemporaryDirectory(dir=scratch)
        self._locks: dict[Path, threading.Lock] = {}

    def read(self, bands: Sequence[Band], window: Window) -> tuple[np.ndarray, None]:
        values = np.empty((len(bands), window.height, window.width), bands[0].dtype)
        for tile in self.grid.blocks(self._source.block_shape, window):
            shared = intersection(tile, window)
            for out, band in zip(values, bands, strict=True):
                decoded = self._decoded(band, tile)
                out[slices_within(shared, window)] = decoded[slices_within(shared, tile)]
        return values, None

    def close(self) -> None:
        self._folder.cleanup()

    def _decoded(self, band: Band, tile: Window) -> np.ndarray:
        path = Path(self._folder.name, f"{band.index}-{tile.row_off}-{tile.col_off}.npy")
        with self._locks.setdefault(path, threading.Lock()):
            if not path.exists():
                with rasterio.Env(GDAL_NUM_THREADS=1):  # the blocks run on threads already
                    stored, hidden = self._source.read([band], tile)
                np.save(path, stored[0] if hidden is None else np.where(hidden[0], 0, stored[0]))
        return np.load(path, mmap_mode="r")
