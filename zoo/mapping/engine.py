"""The one block engine: threads read and compute blocks while the caller writes them."""

from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial

import numpy as np
from rasterio.windows import Window

from zoo.data.halos import HaloReader
from zoo.data.stack import Stack, bounded_cache
from zoo.runtime.cluster import current_cluster
from zoo.runtime.progress import progress
from zoo.runtime.tasks import map_on_threads

type Compute[Result] = Callable[[Window, np.ndarray, np.ndarray], Result]
BLOCKS_ACROSS_A_TILE = 4


def map_blocks[Result](
    stack: Stack, compute: Compute[Result], description: str
) -> Iterator[tuple[Window, Result]]:
    """Yield each block's window with `compute(window, values, inside_mask)`, row by row.

    The values include the stack's `halo` around the window. A block that the mask excludes whole
    is neither computed nor yielded.
    """
    blocks = compute_blocks(stack, compute, description, stack.grid.blocks(stack.block_shape))
    return ((window, result) for window, result in blocks if result is not None)


def compute_blocks[Result](
    stack: Stack, compute: Compute[Result], description: str, windows: Sequence[Window]
) -> Generator[tuple[Window, Result | None]]:
    """The same for some blocks, in their order, with None for those that the mask excludes."""
    reader = HaloReader(stack)

    def work(window: Window) -> tuple[Window, Result | None]:
        inside = stack.inside_mask(window)
        return window, compute(window, reader.read(window), inside) if inside.any() else None

    with progress(description, len(windows)) as advance:
        for result in map_on_threads(work, windows):
            advance()
            yield result


def gather_blocks[Result](
    stack: Stack, compute: Compute[Result], description: str
) -> Iterator[Result]:
    """`map_blocks` for results that are small, such as sums, in any order: on a cluster if any."""
    if (cluster := current_cluster()) is None:
        yield from (result for _, result in map_blocks(stack, compute, description))
        return
    tiles = stack.grid.blocks(tile_shape(stack))
    with progress(description, len(tiles)) as advance:
        for _, results in cluster.map(partial(_of_a_tile, stack, compute), tiles):
            advance()
            yield from results


def tile_shape(stack: Stack) -> tuple[int, int]:
    """A tile is the blocks that make one task of a cluster, or one step that a kill leaves done."""
    height, width = stack.block_shape
    across = BLOCKS_ACROSS_A_TILE if height == width else 1
    return height * BLOCKS_ACROSS_A_TILE**2 // across, width * across


def _of_a_tile[Result](stack: Stack, compute: Compute[Result], tile: Window) -> list[Result]:
    with bounded_cache():
        found = compute_blocks(stack, compute, "", stack.grid.blocks(stack.block_shape, tile))
        return [result for _, result in found if result is not None]
