"""Filling one band's gaps from the steps before and after, and from the cells around."""

from collections.abc import Iterable

import numpy as np
from scipy.ndimage import distance_transform_edt

REACH = 8  # steps on each side
_SMOOTHINGS = 6
# Other steps, each with its distance in days, the nearest first. They are read only if needed.
Neighbours = Iterable[tuple[float, np.ndarray]]


def interpolated(
    values: np.ndarray, earlier: Neighbours, later: Neighbours, is_class: bool
) -> np.ndarray:
    """A guess from each cell's own neighbours in time, corrected by its errors around the gap.

    The guess carries the fine pattern that lasts, and the correction that step's weather. It is
    all NaN only if the neighbours are too.
    """
    gaps = np.isnan(values)
    (before, back), (after, ahead) = _first_known(earlier, gaps), _first_known(later, gaps)
    if is_class:
        guess = np.where(ahead < back, after, before)
        return _from_nearest(np.where(gaps, guess, values))
    with np.errstate(invalid="ignore"):
        guess = before + (after - before) * (back / (back + ahead))
    guess = np.where(np.isnan(guess), np.fmax(before, after), guess)
    low, high = (
        f.reduce([f.reduce(values, None), f.reduce(guess, None)]) for f in (np.fmin, np.fmax)
    )
    if (gaps & ~np.isnan(guess)).any() and not np.isnan(values - guess).all():
        guess *= _persistence(values, guess)
        guess = (guess + spread(values - guess)).clip(low, high)  # so that rain stays above zero
    return spread(np.where(gaps, guess, values))


def spread(values: np.ndarray) -> np.ndarray:
    """With gaps filled by the smoothest surface, nearly: each cell the mean of the four around it.

    It starts from the same fill at half the resolution, so wide gaps take no more passes.
    """
    gaps = np.isnan(values)
    if gaps.all() or not gaps.any():
        return values
    height, width = values.shape
    even = np.pad(values, [(0, height % 2), (0, width % 2)], constant_values=np.nan)
    corners = np.array([even[row::2, column::2] for row in (0, 1) for column in (0, 1)])
    known = ~np.isnan(corners)
    with np.errstate(invalid="ignore"):
        coarse = np.where(known, corners, 0).sum(axis=0) / known.sum(axis=0, dtype=values.dtype)
    start = spread(coarse).repeat(2, axis=0).repeat(2, axis=1)[:height, :width]
    framed = np.pad(np.where(gaps, start, values), 1, "edge")
    flat, across = framed.ravel(), width + 2
    cells = np.flatnonzero(np.pad(gaps, 1))
    # Like the squares of a chessboard, so that each half sees the other's new values.
    is_black = (cells // across + cells % across) % 2 == 1
    for half in [cells[is_black], cells[~is_black]] * _SMOOTHINGS:
        flat[half] = (
            flat[half - 1] + flat[half + 1] + flat[half - across] + flat[half + across]
        ) / 4
        framed[[0, -1]], framed[:, [0, -1]] = framed[[1, -2]], framed[:, [1, -2]]
    return framed[1:-1, 1:-1]


def _persistence(values: np.ndarray, guess: np.ndarray) -> float:
    """How much of the guess's fine pattern is in the values: 1 for land cover, 0 for showers."""
    shared = own = 0.0
    for axis in (0, 1):
        seen, guessed = np.diff(values, axis=axis), np.diff(guess, axis=axis)
        both = ~np.isnan(seen + guessed)
        seen, guessed = seen[both].astype(float), guessed[both].astype(float)
        shared, own = shared + (seen * guessed).sum(), own + (guessed * guessed).sum()
    return float(np.clip(shared / own, 0, 1)) if own else 1.0


def _first_known(steps: Neighbours, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's nearest value and its distance, looking only as far as the gaps need."""
    values, distances = (np.full(gaps.shape, each, np.float32) for each in (np.nan, np.inf))
    unknown = np.ones(gaps.shape, bool)
    for count, (distance, step) in enumerate(steps, 1):
        found = unknown & ~np.isnan(step)
        if found.any():
            values, distances = np.where(found, step, values), np.where(found, distance, distances)
            unknown ^= found
        # A wholly empty step has nothing else to go by, so it looks beyond the reach.
        stranded = gaps.all() and unknown.all()
        if not (unknown & gaps).any() or (count >= REACH and not stranded):
            break
    return values, distances


def _from_nearest(classes: np.ndarray) -> np.ndarray:
    gaps = np.isnan(classes)
    if gaps.all() or not gaps.any():
        return classes
    return classes[*distance_transform_edt(gaps, return_distances=False, return_indices=True)]
