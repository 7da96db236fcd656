"""Blocks with a halo of their neighbours' cells, without decoding each neighbour nine times."""

import numpy as np
from rasterio.windows import Window, intersection

from zoo.data.grid import slices_within
from zoo.data.stack import Stack


def widened(window: Window, halo: int) -> Window:
    left, top, width, height = window.flatten()
    return Window(left - halo, top - halo, width + 2 * halo, height + 2 * halo)


class HaloReader:
    """Reads a stack's blocks, row by row and on any threads, with its `halo` around them.

    It keeps the rims of the blocks in three rows. So each block is decoded twice: for its rim when
    the row above needs that, and for itself.
    """

    def __init__(self, stack: Stack) -> None:
        self.stack, self.halo, self.shape = stack, stack.halo, stack.block_shape
        self._rims: dict[Window, list[tuple[Window, np.ndarray]]] = {}

    def read(self, block: Window) -> np.ndarray:
        """As (band, row, column), with NaN off the grid."""
        own = self.stack.read(block)
        if not self.halo:
            return own
        grid, wide = self.stack.grid, widened(block, self.halo)
        values = np.full((len(own), wide.height, wide.width), np.nan, own.dtype)
        values[:, *slices_within(block, wide)] = own
        self._rims[block] = self._rim_of(block, own)
        for other in grid.blocks(self.shape, intersection(wide, grid.whole)):
            if other != block:
                part = intersection(other, wide)
                values[:, *slices_within(part, wide)] = self._from_rim(other, part)
        for old in list(self._rims):
            if old.row_off < block.row_off - 2 * self.shape[0]:
                self._rims.pop(old, None)
        return values

    def _from_rim(self, block: Window, part: Window) -> np.ndarray:
        if (rim := self._rims.get(block)) is None:
            rim = self._rims[block] = self._rim_of(block, self.stack.read(block))
        return next(
            values[:, *slices_within(part, strip)] for strip, values in rim if _holds(strip, part)
        )

    def _rim_of(self, block: Window, values: np.ndarray) -> list[tuple[Window, np.ndarray]]:
        left, top, width, height = block.flatten()
        rows, columns = min(self.halo, height), min(self.halo, width)
        strips = [Window(left, row, width, rows) for row in (top, top + height - rows)]
        strips += [Window(start, top, columns, height) for start in (left, left + width - columns)]
        return [(each, values[:, *slices_within(each, block)].copy()) for each in strips]


def _holds(outer: Window, inner: Window) -> bool:
    spans = zip(outer.toranges(), inner.toranges(), strict=True)
    return all(start <= first and last <= end for (start, end), (first, last) in spans)
