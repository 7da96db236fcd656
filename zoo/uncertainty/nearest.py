"""The exact distance to the nearest of some points, in many dimensions, for millions of rows.

Sixteen rows walk a k-d tree together, one in each lane of a vector. Neighbouring cells are alike,
so they can skip the same boxes. Where nothing can be skipped, it costs a plain scan.
"""

import numpy as np

from zoo.runtime.tasks import map_on_threads
from zoo.runtime.threads import one_blas_thread, thread_count
from zoo.trees.kernels.jit import inline, kernel
from zoo.trees.kernels.simd import (
    add_product,
    aligned,
    any_lane,
    greater,
    lesser,
    like,
    load,
    minus,
    store,
)

_LANES, _AT_ONCE, _LARGEST_LEAF = 16, 8, 48
_ROWS_PER_THREAD = 16_384
_INFINITY = np.float32(np.inf).view(np.uint32)


class Nearest:
    """Distances to `points`, after each column is multiplied by its scale."""

    def __init__(self, points: np.ndarray, scales: np.ndarray) -> None:
        self._centre = points.mean(axis=0).astype(np.float32)
        scaled = (points - self._centre) * scales
        with one_blas_thread():  # boxes fit more tightly along the principal axes
            axes = np.linalg.eigh(scaled.T @ scaled)[1][:, ::-1]
        self._rotation = np.ascontiguousarray(axes.T * scales, np.float32)
        # Rounded as rows will be, so that a point's distance to itself is 0.
        rotated = np.empty((len(points), len(scales)), np.float32)
        _rotate_all(*self._arguments(points), rotated.view(np.uint32))
        leaves, self._boxes = _tree(rotated)
        groups = leaves.reshape(len(leaves), -1, _AT_ONCE, len(scales))
        self._leaves = np.ascontiguousarray(groups.swapaxes(2, 3))

    def distances(self, rows: np.ndarray) -> np.ndarray:
        if thread_count() == 1 or len(rows) < 2 * _ROWS_PER_THREAD:
            return self._distances(rows)
        parts = np.array_split(rows, len(rows) // _ROWS_PER_THREAD)
        return np.concatenate([*map_on_threads(self._distances, parts)])

    def _distances(self, rows: np.ndarray) -> np.ndarray:
        squared = np.empty(len(rows) + _LANES, np.float32)
        tree = self._leaves.view(np.uint32), self._boxes.view(np.uint32)
        _search(*self._arguments(rows), *tree, np.empty(64, np.int64), squared.view(np.uint32))
        return np.sqrt(squared[: len(rows)])

    def _arguments(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """The kernels take floats as their bits."""
        columns = np.empty((rows.shape[1], len(rows)), np.float32)
        np.subtract(rows.T, self._centre[:, None], out=columns, casting="same_kind")
        scratch = (aligned(_LANES * len(columns), np.uint32) for _ in range(2))
        return columns.view(np.uint32), self._rotation.view(np.uint32), *scratch


def _tree(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Leaves of equal size, and boxes as (node, column, low and high). Node n has 2n and 2n + 1."""
    levels = max(0, int(np.ceil(np.log2(len(points) / _LARGEST_LEAF))))
    size = _AT_ONCE * -(-len(points) // (_AT_ONCE << levels))
    nodes = np.resize(points, (1, size << levels, points.shape[1]))
    boxes = [np.zeros((1, points.shape[1], 2), np.float32)]
    for level in range(levels + 1):
        boxes.append(np.stack([nodes.min(axis=1), nodes.max(axis=1)], axis=-1))
        if level < levels:
            widest = nodes.var(axis=1).argmax(axis=1)[:, None, None]
            order = np.take_along_axis(nodes, widest, axis=2).argsort(axis=1)
            nodes = np.take_along_axis(nodes, order, axis=1)
            nodes = nodes.reshape(2 * len(nodes), -1, points.shape[1])
    return nodes, np.concatenate(boxes)


@kernel
def _rotate_all(
    columns: np.ndarray, rotation: np.ndarray, raw: np.ndarray, tile: np.ndarray, out: np.ndarray
) -> None:
    for start in range(0, len(out), _LANES):
        _rotate(columns, start, rotation, raw, tile)
        for lane in range(min(_LANES, len(out) - start)):
            for column in range(len(columns)):
                out[start + lane, column] = tile[column * _LANES + lane]


@inline
def _rotate(
    columns: np.ndarray, start: int, rotation: np.ndarray, raw: np.ndarray, tile: np.ndarray
) -> None:
    width, count = columns.shape
    for column in range(width):
        if start + _LANES <= count:
            store(raw, column * _LANES, load(columns, column * count + start))
        else:
            for lane in range(_LANES):
                raw[column * _LANES + lane] = columns[column, min(start + lane, count - 1)]
    for axis in range(width):
        total = like(load(raw, 0), 0)
        for column in range(width):
            total = add_product(total, load(raw, column * _LANES), rotation[axis, column])
        store(tile, axis * _LANES, total)


@kernel
def _search(
    columns: np.ndarray,
    rotation: np.ndarray,
    raw: np.ndarray,
    tile: np.ndarray,
    leaves: np.ndarray,
    boxes: np.ndarray,
    waiting: np.ndarray,
    out: np.ndarray,
) -> None:
    first = len(leaves)
    for start in range(0, columns.shape[1], _LANES):
        _rotate(columns, start, rotation, raw, tile)
        # The leaf that served the last rows gives a good bound at once. The others are those under
        # the siblings of its ancestors.
        node, depth = first, 0
        best = _scan(tile, leaves[first - len(leaves)], like(load(tile, 0), _INFINITY))
        for level in range(len(waiting)):
            if node >> level > 1:
                depth = level + 1
        for level in range(depth):
            waiting[depth - 1 - level] = (node >> level) ^ 1
        while depth:
            depth -= 1
            node = waiting[depth]
            if not any_lane(best > _to_box(tile, boxes[node])):
                continue
            if node < len(leaves):
                waiting[depth], waiting[depth + 1] = 2 * node + 1, 2 * node
                depth += 2
                continue
            nearer = _scan(tile, leaves[node - len(leaves)], best)
            if any_lane(best > nearer):
                best, first = nearer, node
        store(out, start, best)


@inline
def _to_box(tile: np.ndarray, box: np.ndarray) -> np.ndarray:
    total = like(load(tile, 0), 0)
    for column in range(len(box)):
        x = load(tile, column * _LANES)
        gap = minus(x, lesser(greater(x, box[column, 0]), box[column, 1]))
        total = add_product(total, gap, gap)
    return total


@inline
def _scan(tile: np.ndarray, leaf: np.ndarray, best: np.ndarray) -> np.ndarray:
    """Eight sums at once, so that none waits for its own last step."""
    for group in range(len(leaf)):
        a = b = c = d = e = f = g = h = like(best, 0)
        for column in range(leaf.shape[1]):
            x, at = load(tile, column * _LANES), leaf[group, column]
            a, b, c, d = (
                _step(a, x, at[0]),
                _step(b, x, at[1]),
                _step(c, x, at[2]),
                _step(d, x, at[3]),
            )
            e, f, g, h = (
                _step(e, x, at[4]),
                _step(f, x, at[5]),
                _step(g, x, at[6]),
                _step(h, x, at[7]),
            )
        low, high = lesser(lesser(a, b), lesser(c, d)), lesser(lesser(e, f), lesser(g, h))
        best = lesser(best, lesser(low, high))
    return best


@inline
def _step(total: np.ndarray, x: np.ndarray, point: int) -> np.ndarray:
    gap = minus(x, point)
    return add_product(total, gap, gap)
