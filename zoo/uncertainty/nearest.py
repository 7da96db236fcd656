"""The exact distance to the nearest of some points, in many dimensions, for millions of rows.

Sixteen rows walk a k-d tree together, one in each lane of a vector. The rows are first sorted by
their place in the tree, so those sixteen can skip the same boxes. Where nothing can be skipped, it
costs a plain scan.
"""

import numpy as np
from numba import uint64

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
_ROWS_PER_THREAD, _MOST_ROWS = 16_384, 2**18
_ROWS_FOR_SPREAD, _ROWS_TO_DESCEND = 256, 128
_MOST_CUT_LEVELS = 15  # NumPy sorts numbers of 16 bits in linear time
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
        leaves, self._boxes, self._columns, self._cuts = _tree(self._rotated(points))
        groups = leaves.reshape(len(leaves), -1, _AT_ONCE, len(scales))
        self._leaves = np.ascontiguousarray(groups.swapaxes(2, 3))

    def distances(self, rows: np.ndarray) -> np.ndarray:
        count = max(-(-len(rows) // _MOST_ROWS), min(thread_count(), len(rows) // _ROWS_PER_THREAD))
        if count <= 1:
            return self._distances(rows)
        return np.concatenate([*map_on_threads(self._distances, np.array_split(rows, count))])

    def _distances(self, rows: np.ndarray) -> np.ndarray:
        rotated, cells = self._rotated(rows), np.ones(len(rows), np.uint16)
        _descend(rotated, self._columns, self._cuts, cells)
        order, squared = cells.argsort(kind="stable"), np.empty(len(rows) + _LANES, np.float32)
        _search(
            *(each.view(np.uint32) for each in (rotated, self._leaves, self._boxes, squared)),
            order,
            self._tile(),
            np.empty(64, np.int64),
        )
        distances = np.empty(len(rows), np.float32)
        distances[order] = np.sqrt(squared[: len(rows)])
        return distances

    def _rotated(self, rows: np.ndarray) -> np.ndarray:
        columns, rotated = np.empty(rows.shape[::-1], np.float32), np.empty(rows.shape, np.float32)
        np.subtract(rows.T, self._centre[:, None], out=columns, casting="same_kind")
        bits = (each.view(np.uint32) for each in (columns, self._rotation, rotated))
        _rotate(*bits, self._tile(), self._tile())
        return rotated

    def _tile(self) -> np.ndarray:
        """Room for a vector of each column. The kernels take floats as their bits."""
        return aligned(_LANES * len(self._centre), np.uint32)


def _tree(points: np.ndarray) -> tuple[np.ndarray, ...]:
    """Leaves of equal size, boxes as (node, column, low and high), and each node's column and cut.

    Node n has 2n and 2n + 1. The cuts go on within the leaves, to sort rows more finely.
    """
    width = points.shape[1]
    levels = max(0, int(np.ceil(np.log2(len(points) / _LARGEST_LEAF))))
    size = _AT_ONCE * -(-len(points) // (_AT_ONCE << levels))
    nodes = np.resize(points, (size << levels, width))
    columns, cuts = [np.zeros(1, np.int64)], [np.zeros(1, np.float32)]
    cut_levels = min(levels + _AT_ONCE.bit_length() - 1, _MOST_CUT_LEVELS)
    for level in range(max(levels, cut_levels)):
        each = nodes.reshape(1 << level, -1, width)
        count, numbers = each.shape[1], np.arange(1 << level)
        widest = each[:, :: 1 + count // _ROWS_FOR_SPREAD].var(axis=1).argmax(axis=1)
        order = each[numbers, :, widest].argpartition(count // 2, axis=1)
        nodes = nodes.take((order + count * numbers[:, None]).ravel(), axis=0)
        if level < cut_levels:
            columns.append(widest)
            cuts.append(nodes[count * numbers + count // 2, widest])
    leaves = nodes.reshape(-1, size, width)
    lows, highs = [leaves.min(axis=1)], [leaves.max(axis=1)]
    for _ in range(levels):
        lows.append(np.minimum(lows[-1][::2], lows[-1][1::2]))
        highs.append(np.maximum(highs[-1][::2], highs[-1][1::2]))
    boxes = np.stack([np.concatenate([each[-1], *each[::-1]]) for each in (lows, highs)], axis=-1)
    return leaves, boxes, np.concatenate(columns), np.concatenate(cuts)


@kernel
def _rotate(
    columns: np.ndarray, rotation: np.ndarray, out: np.ndarray, raw: np.ndarray, tile: np.ndarray
) -> None:
    width, count = columns.shape
    for start in range(0, count, _LANES):
        for column in range(width):
            if start + _LANES <= count:
                store(raw, column * _LANES, load(columns, column * count + start))
            else:
                for lane in range(count - start):
                    raw[column * _LANES + lane] = columns[column, start + lane]
        for axis in range(width):
            total = like(load(raw, 0), 0)
            for column in range(width):
                total = add_product(total, load(raw, column * _LANES), rotation[axis, column])
            store(tile, axis * _LANES, total)
        for lane in range(min(_LANES, count - start)):
            for column in range(width):
                out[uint64(start + lane), uint64(column)] = tile[uint64(column * _LANES + lane)]


@kernel
def _descend(rows: np.ndarray, columns: np.ndarray, cuts: np.ndarray, nodes: np.ndarray) -> None:
    """Some rows take each step together, so that none waits for its own last one."""
    for start in range(0, len(rows), _ROWS_TO_DESCEND):
        while nodes[start] < len(cuts):
            for at in range(start, min(start + _ROWS_TO_DESCEND, len(rows))):
                row = uint64(at)
                node = nodes[row]
                nodes[row] = 2 * node + (rows[row, uint64(columns[node])] >= cuts[node])


@kernel
def _search(
    rows: np.ndarray,
    leaves: np.ndarray,
    boxes: np.ndarray,
    out: np.ndarray,
    order: np.ndarray,
    tile: np.ndarray,
    waiting: np.ndarray,
) -> None:
    first = len(leaves)
    for start in range(0, len(rows), _LANES):
        for lane in range(_LANES):
            row = uint64(order[min(start + lane, len(rows) - 1)])
            for column in range(rows.shape[1]):
                tile[uint64(column * _LANES + lane)] = rows[row, uint64(column)]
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
