"""Windows of one shape that hold some cells, each with a halo around it."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from rasterio.windows import Window

from zoo.data.grid import Grid

# Larger cores waste less on their halos, but outgrow the processor's cache.
_SMALLEST_CORE, _LARGEST_CORE, _LARGEST_IN_HALOS = 8, 288, 10


@dataclass(frozen=True)
class Tiling:
    """Each window's first row and column, and for each cell its window, row and column there."""

    shape: tuple[int, int]
    corners: np.ndarray
    window_of: np.ndarray
    within: np.ndarray

    def window(self, number: int) -> Window:
        top, left = self.corners[number].tolist()
        return Window(left, top, self.shape[1], self.shape[0])


def tile_cells(grid: Grid, cells: np.ndarray, halo: int, stride: int) -> Tiling:
    """The tiling with the fewest cells to compute: small windows for plots, large for a map.

    Windows start at multiples of `stride` from the origin of the CRS. So a cell is computed alike
    in any block, and in any cut-out of the same raster.
    """
    unit, halo = (stride * math.ceil(each / stride) for each in (_SMALLEST_CORE, halo))
    t = grid.transform
    # A quarter of a cell keeps grids that are offset by a half away from the rounding.
    phase = np.floor([t.f / (t.e or 1) + 0.25, t.c / (t.a or 1) + 0.25]).astype(int)
    places = np.column_stack(np.divmod(cells, grid.width))
    start = places.min(axis=0)
    start -= (start + phase) % stride
    places -= start
    extent = places.max(axis=0) // unit + 1
    unit_of, units = pd.factorize(places[:, 0] // unit * extent[1] + places[:, 1] // unit)
    units = np.column_stack(np.divmod(units, extent[1]))

    def layout(factor: int) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
        core = -(-extent // -(-extent // factor))  # evened out, so that none is mostly empty
        core_of, numbers = pd.factorize(units // core @ [extent[1], 1])
        cores = np.column_stack(np.divmod(numbers, extent[1]))
        return len(cores) * np.prod(core * unit + 2 * halo), core * unit, cores, core_of

    most = max(_LARGEST_CORE, _LARGEST_IN_HALOS * halo) // unit
    factors = {*(2**power for power in range(most.bit_length())), most}
    _, core, cores, core_of = min(map(layout, sorted(factors)), key=lambda each: each[0])
    height, width = (core + 2 * halo).tolist()
    return Tiling(
        (height, width), start + cores * core - halo, core_of[unit_of], places % core + halo
    )
