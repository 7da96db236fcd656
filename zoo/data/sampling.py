"""A stack's values at points and over footprints, and points spread over the mapped area."""

from collections import Counter, defaultdict

import numpy as np
import shapely
from rasterio.windows import Window, intersection

from zoo.data.grid import Grid, slices_within
from zoo.data.ground import ground_points
from zoo.data.stack import Stack
from zoo.runtime.errors import InputError
from zoo.runtime.tasks import map_on_threads

# A footprint has a band's value if the band covers at least this share of it.
LEAST_COVER = 0.5
NOTHING_TO_MAP = (
    "No cell is inside the mask and has data in the bands, so there is nothing to map. "
    "Check --mask (0 excludes a cell) and --nodata."
)


def sample_cells(stack: Stack, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values as (cell, band), and whether each cell is inside the mask. Cell -1 gives NaN."""
    values = np.full((len(cells), len(stack.names)), np.nan, stack.dtype)
    inside = np.zeros(len(cells), bool)
    rows, columns = np.divmod(cells, stack.grid.width)
    height, width = stack.block_shape
    on_grid = np.flatnonzero(cells >= 0)
    blocks = (rows // height * stack.grid.width + columns // width)[on_grid]
    order = np.argsort(blocks, kind="stable")
    by_block = np.split(on_grid[order], np.flatnonzero(np.diff(blocks[order])) + 1)

    def read(points: np.ndarray) -> None:
        window = stack.grid.window_around(rows[points] + 0.5, columns[points] + 0.5)
        assert window is not None
        where = rows[points] - window.row_off, columns[points] - window.col_off
        values[points] = stack.read(window)[:, *where].T
        inside[points] = stack.inside_mask(window)[where]

    list(map_on_threads(read, by_block if len(on_grid) else []))
    return values, inside


def sample_footprints(stack: Stack, footprints: np.ndarray, categorical: list[str]) -> np.ndarray:
    """Values as (polygon, band): means weighted by cover, or the class that covers the most."""
    from zoo.data.cover import cover_fractions

    edges, areas = _edges_in_cells(footprints, stack.grid)
    touching: dict[Window, list[tuple[int, Window]]] = defaultdict(list)
    shape = stack.block_shape
    for plot, outline in enumerate(edges):
        if len(outline) and (around := stack.grid.window_around(outline[:, 0], outline[:, 1])):
            blocks = stack.grid.blocks(shape, around)
            for block in blocks:
                part = around if len(blocks) == 1 else intersection(around, block)
                touching[block].append((plot, part))

    sums, covered = np.zeros((2, len(footprints), len(stack.names)))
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
            for band in classes:
                codes, which = np.unique(cells[band, present[band]], return_inverse=True)
                shares = np.bincount(which, cover[present[band]])
                votes[plot, band].update(dict(zip(codes, shares, strict=True)))

    means = sums / np.where(covered > 0, covered, np.nan)
    for (plot, band), tally in votes.items():
        means[plot, band] = max(sorted(tally), key=tally.__getitem__, default=np.nan)
    means[covered < LEAST_COVER * areas[:, None]] = np.nan
    return means.astype(stack.dtype)


def _edges_in_cells(footprints: np.ndarray, grid: Grid) -> tuple[list[np.ndarray], np.ndarray]:
    """Each polygon's edges as rows of (row, column, row, column), and its area in cells."""
    in_cells = shapely.transform(footprints, lambda xy: np.column_stack(grid.positions(*xy.T)))
    in_cells[~np.isfinite(shapely.area(in_cells))] = shapely.Polygon()
    parts, plot_of_part = shapely.get_parts(shapely.normalize(in_cells), return_index=True)
    rings, part_of_ring = shapely.get_rings(parts, return_index=True)
    corners, ring_of_corner = shapely.get_coordinates(rings, return_index=True)
    joined = ring_of_corner[:-1] == ring_of_corner[1:]
    edges = np.hstack([corners[:-1], corners[1:]])[joined]
    plot_of_edge = plot_of_part[part_of_ring[ring_of_corner[:-1][joined]]]
    starts = np.searchsorted(plot_of_edge, np.arange(1, len(footprints)))
    return np.split(edges, starts), shapely.area(in_cells)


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
    centre, below, beside = (
        ground_points(*grid.coordinates(rows + down, columns + right), grid.crs)
        for down, right in [(0, 0), (0.25, 0), (0, 0.25)]
    )
    areas = np.nan_to_num(np.linalg.norm(np.cross(below - centre, beside - centre), axis=1))
    shares = (np.arange(count) + 0.5) / count
    chosen = np.searchsorted(np.cumsum(areas), shares * areas.sum())
    return grid.coordinates(rows[chosen], columns[chosen])


def usable(values: np.ndarray, missing: str) -> np.ndarray:
    """Where values shaped (feature, ...) suffice: all under `drop`, and any under `predict`."""
    # One of these keeps any NaN, and the other only keeps NaN where there is nothing else.
    return ~np.isnan((np.maximum if missing == "drop" else np.fmax).reduce(values))
