"""From the values that a source stores to those that they stand for."""

from collections.abc import Sequence

import numpy as np
from rasterio.windows import Window

from zoo.data.nodata import Nodata
from zoo.data.sources.base import Band, Source


def decode(
    source: Source, bands: Sequence[Band], window: Window, nodata: Nodata, out: np.ndarray
) -> np.ndarray:
    """Set `out`, shaped (band, row, column): scaled, and NaN where there is no data."""
    if hasattr(source, "decode"):  # tiles, each of which has its own scale and nodata
        return source.decode(bands, window, nodata, out)
    stored, hidden = source.read(bands, window)
    for i, band in enumerate(bands):
        with np.errstate(over="ignore"):
            if band.scale == 1 and band.offset == 0:
                out[i] = stored[i]
            else:
                out[i] = stored[i] * np.float64(band.scale) + band.offset
        if hidden is not None:
            out[i][hidden[i]] = np.nan
            stored[i][hidden[i]] = 0  # what lies under a mask is no undeclared fill
        missing = nodata.missing(stored[i], band.name, source.label, band.nodata)
        if missing is not None:
            out[i][missing] = np.nan
    return out
