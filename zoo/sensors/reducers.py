"""One value from the many views of a cell. Views are as (scene, band, cell), with NaN for gaps.

The kernels take a strip of cells at a time, and do the same to each, so that they vectorise.
"""

from functools import cache

import numpy as np

from zoo.runtime.jit import njit

_STRIP = 128


def mean(views: np.ndarray) -> np.ndarray:
    total, count = np.zeros(views.shape[1:]), np.zeros(views.shape[1:], np.int32)
    for view in views:
        clear = ~np.isnan(view)
        total += np.where(clear, view, 0)
        count += clear
    return total / np.where(count, count, np.nan)


def median(views: np.ndarray) -> np.ndarray:
    found = np.empty(views.shape[1:], views.dtype)
    _median(views, _sorting_network(len(views)), found)
    return found


def medoid(views: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """The view with the least sum of distances to the others in these bands; of equals, the first.

    Only views that have all of these bands count.
    """
    found = np.empty(views.shape[1:], views.dtype)
    _medoid(views, bands, found)
    return found


@cache
def _sorting_network(size: int) -> np.ndarray:
    """Batcher's merge exchange: pairs of places which, each put in order, sort anything."""
    pairs, highest = [], 1 << max(0, (size - 1).bit_length() - 1)
    bit = highest
    while bit:
        limit, wanted, gap = highest, 0, bit
        while gap:
            pairs += [(i, i + gap) for i in range(size - gap) if i & bit == wanted]
            limit, wanted, gap = limit // 2, bit, limit - bit
        bit //= 2
    return np.array(pairs, np.uint64).reshape(-1, 2)


@njit(nogil=True, cache=True)
def _median(views: np.ndarray, pairs: np.ndarray, found: np.ndarray) -> None:
    strip, clear = np.zeros((len(views), _STRIP), views.dtype), np.empty(_STRIP, np.int32)
    for band in range(views.shape[1]):
        for start in range(0, views.shape[2], _STRIP):
            cells = min(_STRIP, views.shape[2] - start)
            clear[:] = 0
            for scene in range(len(views)):
                source, row = views[scene, band, start:], strip[scene]
                for i in range(cells):
                    gap = np.isnan(source[i])
                    row[i] = np.float32(np.inf) if gap else source[i]  # so gaps sort last
                    clear[i] += not gap
            for k in range(len(pairs)):
                first, second = pairs[k, 0], pairs[k, 1]
                for i in range(cells):
                    a, b = strip[first, i], strip[second, i]
                    strip[first, i], strip[second, i] = (a if a < b else b), (b if a < b else a)
            for i in range(cells):
                middle = strip[max(0, clear[i] - 1) // 2, i] + strip[clear[i] // 2, i]
                found[band, start + i] = middle / 2 if clear[i] else np.nan


@njit(nogil=True, cache=True, error_model="numpy")
def _medoid(views: np.ndarray, bands: np.ndarray, found: np.ndarray) -> None:
    strip = np.zeros((len(views), len(bands), _STRIP), views.dtype)
    sums, squares = np.zeros((len(views), _STRIP), views.dtype), np.zeros(_STRIP, views.dtype)
    for start in range(0, views.shape[2], _STRIP):
        cells = min(_STRIP, views.shape[2] - start)
        sums[:] = 0
        for scene in range(len(views)):
            for band in range(len(bands)):
                source = views[scene, bands[band], start:]
                for i in range(cells):
                    strip[scene, band, i] = source[i]
                    sums[scene, i] += source[i] - source[i]  # NaN marks a view with a gap
        for first in range(len(views)):
            for second in range(first):
                squares[:] = 0
                for band in range(len(bands)):
                    for i in range(cells):
                        step = strip[first, band, i] - strip[second, band, i]
                        squares[i] += step * step
                for i in range(cells):
                    distance = np.sqrt(squares[i]) if squares[i] > 0 else np.float32(0)
                    sums[first, i] += distance
                    sums[second, i] += distance
        for i in range(cells):
            best, least = -1, np.inf
            for scene in range(len(views)):
                if sums[scene, i] < least:
                    best, least = scene, sums[scene, i]
            for band in range(views.shape[1]):
                found[band, start + i] = views[best, band, start + i] if best >= 0 else np.nan
