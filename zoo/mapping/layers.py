"""What every raster step shares: compute named bands block by block, and write them whole."""

from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from zoo.data.stack import Stack
from zoo.data.writer import check_raster_path, write_raster
from zoo.mapping.engine import map_blocks
from zoo.runtime.display import Shown
from zoo.runtime.errors import InputError
from zoo.runtime.files import PathLike


@dataclass(frozen=True)
class Prepared(Shown):
    """A written raster, and the number of its cells that have a value in its first band."""

    path: Path
    bands: tuple[str, ...]
    valid_cells: int
    cells: int

    def __fspath__(self) -> str:
        return str(self.path)


def write_layers(
    stack: Stack,
    names: Sequence[str],
    compute: Callable[[Window, np.ndarray], np.ndarray],
    out: PathLike,
    *,
    if_empty: str | None,
    units: Sequence[str | None] = (),
    tags: Mapping[str, object] | None = None,
    classes: bool | Collection[str] = False,
    is_mask: bool = False,
    overwrite: bool = False,
) -> Prepared:
    """Write `compute(window, values)`, as (band, row, column), for each block of the stack.

    `compute` runs on threads, and its values include `stack.halo`. If no cell gets a value,
    `if_empty` is the error and nothing is written; with None, the empty raster is. The zeros of a
    mask do not count as values.
    """
    check_raster_path(out, overwrite, stack.files)
    valid = 0

    def counted(window: Window, values: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, int]:
        layers = compute(window, values).astype(np.float32, copy=False)
        return layers, int(np.count_nonzero(layers[0] > 0 if is_mask else ~np.isnan(layers[0])))

    def blocks() -> Generator[tuple[Window, np.ndarray]]:
        nonlocal valid
        for window, (layers, count) in map_blocks(stack, counted, f"Writing {Path(out).name}"):
            valid += count
            yield window, layers
        if not valid and if_empty:
            raise InputError(if_empty)

    with closing(blocks()) as computed:
        write_raster(
            out,
            stack.grid,
            names,
            computed,
            block_height=stack.block_shape[0],
            classes=classes,
            units=units,
            tags=tags,
            overwrite=overwrite,
        )
    return Prepared(Path(out), tuple(names), valid, stack.grid.height * stack.grid.width)
