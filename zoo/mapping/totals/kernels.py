"""Adding a block's cells to their zones' sums, and drawing each zone's sample of cells.

A zone's sample has slots. A cell's number decides its slot and a random key, and each slot keeps
the lowest key. So samples from any blocks merge, in any order, to the same sample.
"""

import numpy as np

from zoo.data.cover import cover_fractions
from zoo.runtime.jit import njit

SUMS = ("area", "mapped", "total", "reach", "reach_squared", "outside", "cells")
EMPTY = np.uint64(2**64 - 1)
CELL_BITS = np.uint64(40)
_SLIVER = 1e-9  # a smaller cover is rounding


@njit(nogil=True, cache=True)
def add_runs(
    block: tuple, starts: np.ndarray, zones: np.ndarray, sums: np.ndarray, slots: np.ndarray
) -> None:
    """Each run of cells, in reading order, belongs whole to one zone, or to none if that is -1."""
    width = block[0].shape[1]
    whole = np.ones(width)
    for run in range(len(zones)):
        at = starts[run]
        while zones[run] >= 0 and at < starts[run + 1]:
            row, column = divmod(at, width)
            count = min(width - column, starts[run + 1] - at)
            _add(block, row, column, whole[:count], sums[zones[run]], slots[zones[run]])
            at += count


@njit(nogil=True, cache=True)
def add_polygons(
    block: tuple,
    edges: np.ndarray,
    spans: np.ndarray,
    boxes: np.ndarray,
    corner: np.ndarray,
    sums: np.ndarray,
    slots: np.ndarray,
) -> None:
    """A polygon has its span of the edges, and its top, left, bottom and right in the block."""
    for zone in range(len(boxes)):
        top, left, bottom, right = boxes[zone]
        origin = np.array([corner[0] + top, corner[1] + left] * 2)
        own = edges[spans[zone, 0] : spans[zone, 1]] - origin
        cover = cover_fractions(own, bottom - top, right - left)
        for row in range(bottom - top):
            _add(block, top + row, left, cover[row], sums[zone], slots[zone])


@njit(nogil=True, cache=True, fastmath={"reassoc"})
def _add(
    block: tuple, row: int, left: int, cover: np.ndarray, sums: np.ndarray, slots: np.ndarray
) -> None:
    hectares, values = block[0][row, left:], block[1][row, left:]
    area = mapped = total = 0.0
    for step in range(len(cover)):  # without branches, so that it is vectorised
        weight, value = cover[step] * hectares[step] * (cover[step] >= _SLIVER), values[step]
        area += weight
        mapped += weight if value == value else 0.0
        total += weight * value if value == value else 0.0
    for place, amount in enumerate((area, mapped, total)):
        sums[place] += amount
    layers = block[6]
    for layer in range(len(layers)):
        values, total = layers[layer, row, left:], 0.0
        for step in range(len(cover)):
            total += cover[step] * hectares[step] * (cover[step] >= _SLIVER) * values[step]
        sums[len(SUMS) + layer] += total
    if len(slots):
        _add_errors(block, row, left, cover, sums[3:], slots)


@njit(nogil=True, cache=True)
def _add_errors(
    block: tuple, row: int, left: int, cover: np.ndarray, sums: np.ndarray, slots: np.ndarray
) -> None:
    hectares, values, reaches, applicable, first_cell, grid_width, _ = block
    reach = reach_squared = outside = cells = 0.0
    for column in range(left, left + len(cover)):
        weight = cover[column - left] * hectares[row, column]
        if cover[column - left] < _SLIVER or np.isnan(values[row, column]) or weight == 0:
            continue
        own = weight * reaches[row, column]
        reach += own
        reach_squared += own * own
        outside += weight * (1 - applicable[row, column])
        cells += 1
        _offer(slots, np.uint64(first_cell + row * grid_width + column), weight)
    for place, amount in enumerate((reach, reach_squared, outside, cells)):
        sums[place] += amount


@njit(nogil=True, cache=True, error_model="numpy")
def _offer(slots: np.ndarray, cell: np.uint64, weight: float) -> None:
    half = np.uint64(32)
    mixed = (cell + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> half)) * np.uint64(0xD6E8FEB86659FD93)
    mixed = (mixed ^ (mixed >> half)) * np.uint64(0xD6E8FEB86659FD93)
    slot = ((mixed >> half) * np.uint64(len(slots))) >> half
    # Larger cells get lower keys. A positive float orders like its bits.
    key = np.float32(np.uint32(mixed) / weight).view(np.uint32) >> np.uint32(8)
    slots[slot] = min(slots[slot], (np.uint64(key) << CELL_BITS) | cell)
