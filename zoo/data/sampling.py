"""A stack's values at points and over footprints, and points spread over the mapped area."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import shapely
from rasterio.windows import Window, intersection

from zoo.data.areas import hectares_at
from zoo.data.grid import slices_within
from zoo.data.outlines import edges_of, in_cells
from zoo.data.stack import Stack
from zoo.runtime.cluster import current_cluster
from zoo.runtime.errors import InputError
from zoo.runtime.tasks import map_on_threads

# A footprint has a band's value if the band covers at least this share of it.
LEAST_COVER = 0.5
_PART, _FEWEST_PARTS = 2048, 4
type Places = tuple[np.ndarray, np.ndarray]  # rows and columns
_EXTREMES = {"min": np.fmin, "max": np.fmax}
NOTHING_TO_MAP = (
    "No cell is inside the mask and has data in the bands, so there is nothing to map. "
    "Check --mask (0 excludes a cell) and --nodata."
)


def sample_cells(stack: Stack, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values as (cell, band), and whether each cell is inside the mask. Cell -1 gives NaN."""
    values = np.full((len(cells), len(stack.names)), np.nan, stack.dtype)
    inside = np.zeros(len(cells), bool)
    if (cluster := current_cluster()) and isinstance(stack, Stack):
        # The cells lie all over the raster, so reading them here would mean reading all of it.
        rows, columns = np.divmod(cells, stack.grid.width)
        parts = [*pd.Series(cells).groupby([rows // _PART, columns // _PART]).indices.values()]
        if len(parts) > _FEWEST_PARTS:
            work = partial(sample_cells, stack)
            for number, found in cluster.map(work, [cells[part] for part in parts]):
                values[parts[number]], inside[parts[number]] = found
            return values, inside

    def read(points: np.ndarray, window: Window, where: Places) -> None:
        values[points] = stack.read(window)[:, *where].T
        inside[points] = stack.inside_mask(window)[where]

    visit_cells(stack, cells, read)
    return values, inside


def visit_cells(
    stack: Stack, cells: np.ndarray, visit: Callable[[np.ndarray, Window, Places], None]
) -> None:
    """On threads, visit each block's share of the cells. Cell -1 is in no block.

    `visit` gets their positions in `cells`, the window around them, and their places in it.
    """
    rows, columns = np.divmod(cells, stack.grid.width)
    height, width = stack.block_shape
    on_grid = np.flatnonzero(cells >= 0)
    blocks = (rows // height * stack.grid.width + columns // width)[on_grid]
    order = np.argsort(blocks, kind="stable")
    by_block = np.split(on_grid[order], np.flatnonzero(np.diff(blocks[order])) + 1)

    def work(points: np.ndarray) -> None:
        window = stack.grid.window_around(rows[points] + 0.5, columns[points] + 0.5)
        assert window is not None
        visit(points, window, (rows[points] - window.row_off, columns[points] - window.col_off))

    list(map_on_threads(work, by_block if len(on_grid) else []))


def sample_footprints(
    stack: Stack, footprints: np.ndarray, categorical: list[str], statistic: str = "mean"
) -> np.ndarray:
    """Values as (polygon, band): means weighted by cover, or the class that covers the most.

    The statistics "min" and "max" are over every cell that the polygon touches.
    """
    from zoo.data.cover import cover_fractions

    shapes = in_cells(footprints, stack.grid)
    all_edges, starts = edges_of(shapes)
    edges, areas = np.split(all_edges, starts[1:-1]), shapely.area(shapes)
    touching: dict[Window, list[tuple[int, Window]]] = defaultdict(list)
    shape = stack.block_shape
    for plot, outline in enumerate(edges):
        if len(outline) and (around := stack.grid.window_around(outline[:, 0], outline[:, 1])):
            blocks = stack.grid.blocks(shape, around)
            for block in blocks:
                part = around if len(blocks) == 1 else intersection(around, block)
                touching[block].append((plot, part))

    sums, covered = np.zeros((2, len(footprints), len(stack.names)))
    extreme, extremes = _EXTREMES.get(statistic), np.full(sums.shape, np.nan)
    classes = [stack.names.index(name) for name in categorical]
    votes: dict[tuple[int, int], Counter] = defaultdict(Counter)
    for block, values in zip(touching, map_on_threads(stack.read, touching), strict=True):
        for plot, part in touching[block]:
            corner = np.array([part.row_off, part.col_off] * 2)
            cover = cover_fractions(edges[plot] - corner, part.height, part.width).ravel()
            cells = values[:, *slices_within(part, block)].reshape(len(values), -1)
            present = ~np.isnan(cells)
            sums[plot] += np.where(present, cells, 0) @ cover
            covered[plot] += present @ cover
            if extreme:
                found = extreme.reduce(cells[:, cover > 1e-9], axis=1, initial=np.nan)
                extremes[plot] = extreme(extremes[plot], found)
            for band in classes:
                codes, which = np.unique(cells[band, present[band]], return_inverse=True)
                shares = np.bincount(which, cover[present[band]])
                votes[plot, band].update(dict(zip(codes, shares, strict=True)))

    means = extremes if extreme else sums / np.where(covered > 0, covered, np.nan)
    for (plot, band), tally in votes.items():
        means[plot, band] = max(sorted(tally), key=tally.__getitem__, default=np.nan)
    means[covered < LEAST_COVER * areas[:, None]] = np.nan
    return means.astype(stack.dtype)


def mapped_points(stack: Stack, missing: str, count: int = 1000) -> tuple[np.ndarray, np.ndarray]:
    """x and y of about `count` points spread evenly over the ground that the map will cover."""
    grid = stack.grid
    for lattice_size in (4 * count, 64 * count, 1024 * count):
        step = np.sqrt(grid.height * grid.width / lattice_size)
        lattice = np.meshgrid(
            np.arange(min(step, grid.height) / 2, grid.height, step),
            np.arange(min(step, grid.width) / 2, grid.width, step),
            indexing="ij",
        )
        rows, columns = (axis.ravel().astype(int) for axis in lattice)
        values, inside = sample_cells(stack, rows * grid.width + columns)
        mapped = inside & usable(values.T, missing)
        if mapped.sum() >= count or step <= 1:
            break
    if not mapped.any():
        raise InputError(NOTHING_TO_MAP)
    rows, columns = rows[mapped] + 0.5, columns[mapped] + 0.5
    areas = np.nan_to_num(hectares_at(grid, rows, columns))
    shares = (np.arange(count) + 0.5) / count
    chosen = np.searchsorted(np.cumsum(areas), shares * areas.sum())
    return grid.coordinates(rows[chosen], columns[chosen])


def usable(values: np.ndarray, missing: str) -> np.ndarray:
    """Where values shaped (feature, ...) suffice: all under `drop`, and any under `predict`."""
    # One of these keeps any NaN, and the other only keeps NaN where there is nothing else.
    return ~np.isnan((np.maximum if missing == "drop" else np.fmax).reduce(values))
