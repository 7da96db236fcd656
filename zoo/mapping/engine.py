"""The one block engine: threads read and compute blocks while the caller writes them."""

from collections.abc import Callable, Iterator

import numpy as np
from rasterio.windows import Window

from zoo.data.halos import HaloReader
from zoo.data.stack import Stack
from zoo.runtime.progress import progress
from zoo.runtime.tasks import map_on_threads


def map_blocks[Result](
    stack: Stack,
    compute: Callable[[Window, np.ndarray, np.ndarray], Result],
    description: str,
) -> Iterator[tuple[Window, Result]]:
    """Yield each block's window with `compute(window, values, inside_mask)`, row by row.

    The values include the stack's `halo` around the window. A block that the mask excludes whole
    is neither computed nor yielded.
    """
    reader = HaloReader(stack)

    def work(window: Window) -> tuple[Window, Result] | None:
        inside = stack.inside_mask(window)
        return (window, compute(window, reader.read(window), inside)) if inside.any() else None

    windows = stack.grid.blocks(stack.block_shape)
    with progress(description, len(windows)) as advance:
        for result in map_on_threads(work, windows):
            advance()
            if result is not None:
                yield result
