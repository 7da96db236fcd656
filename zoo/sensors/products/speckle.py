"""Lee's filter for the speckle of radar images."""

import numpy as np
from rasterio.windows import Window, intersection
from scipy.ndimage import correlate1d

from zoo.data.grid import slices_within
from zoo.data.halos import widened
from zoo.sensors.products.screening import Computed


def lee_filter(power: np.ndarray, size: int, looks: float) -> np.ndarray:
    """Move each value towards its window's mean, as far as speckle explains the window's spread.

    NaN stays NaN, and is left out of its neighbours' windows.
    """

    def window_sum(values: np.ndarray) -> np.ndarray:
        # Not a running sum, whose rounding would depend on where the block starts.
        for axis in (0, 1):
            values = correlate1d(values, np.ones(size), axis, mode="constant")
        return values

    known = np.isfinite(power)
    filled = np.where(known, power, 0).astype(np.float64)
    with np.errstate(invalid="ignore", divide="ignore"):
        count = window_sum(known.astype(np.float32))
        mean = window_sum(filled) / count
        variance = window_sum(filled**2) / count - mean**2
        signal = variance - mean**2 / looks
        weight = np.where(signal > 0, signal / ((1 + 1 / looks) * variance), 0)
    return (mean + weight * (power - mean)).astype(np.float32)


def despeckled(source: Computed, size: int, looks: float) -> Computed:
    """Filtered on the source's own grid: resampling would change the speckle's statistics."""

    def values(window: Window) -> np.ndarray:
        wide = intersection(widened(window, size // 2), source.grid.whole)
        return lee_filter(source.values(wide), size, looks)[slices_within(window, wide)]

    return Computed(source.bands[0].name, source.label, source.grid, values)
