"""The rasters around the rows of X, for models that look beyond one cell.

They travel in `X.attrs["rasters"]`, so folds and wrappers pass them on without knowing. There they
are the files' names, or an open `Scene` for as long as one call lasts.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from rasterio.windows import Window, intersect, intersection

from zoo.data.grid import Grid, slices_within
from zoo.data.sources.entries import anchored
from zoo.data.stack import Stack
from zoo.data.strip import Strip

RASTERS = "rasters"
_MOST_KEPT_BYTES = 256 * 2**20
# From a scene and a window on its grid, new values for all of its bands.
type Change = Callable[[Scene, Window], np.ndarray]


@dataclass(eq=False)
class Scene:
    """An open stack that can be read past its edges, and changed as it is read.

    With `kept`, it remembers windows, for a caller that asks for the same ones again. With
    `block`, it reads only that window's values, which reach `stack.halo` beyond the rows of X.
    """

    stack: Stack
    change: Change | None = None
    kept: dict[Window, np.ndarray] | None = field(default=None, repr=False)
    block: tuple[Window, np.ndarray] | None = field(default=None, repr=False)

    @property
    def grid(self) -> Grid:
        return self.stack.grid

    def reaching(self, halo: int) -> Scene:
        """The scene, or the whole stack if its block ends too near to the rows."""
        return Scene(self.stack) if self.block and self.stack.halo < halo else self

    def place(self, name: str) -> int:
        return self.stack.names.index(name)

    def read(self, window: Window, names: Sequence[str]) -> np.ndarray:
        """As (band, row, column), with NaN off the grid."""
        values = np.full((len(names), window.height, window.width), np.nan, np.float32)
        known = self.block[0] if self.block else self.grid.whole
        if intersect(window, known):
            part = intersection(window, known)
            found = self.change(self, part) if self.change else self.unchanged(part)
            for band, name in zip(values, names, strict=True):
                band[slices_within(part, window)] = found[self.place(name)]
        return values

    def unchanged(self, window: Window) -> np.ndarray:
        """All bands of a window on the grid. The array may be shared, so do not write to it."""
        if self.block:
            return self.block[1][:, *slices_within(window, self.block[0])]
        if self.kept is None:
            return self.stack.read(window)
        if (values := self.kept.get(window)) is None:
            values = self.stack.read(window)
            if values.nbytes * len(self.kept) < _MOST_KEPT_BYTES:
                self.kept[window] = values
        return values

    def reading_order(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """An order of cells that is done with one of the files' tiles before it needs the next."""
        height, width = self.stack.block_shape
        return np.lexsort((columns // width, rows // height))

    def __deepcopy__(self, memo: dict) -> Self:
        return self  # pandas copies attrs at every step


def described(rasters: Sequence[Any], nodata: Sequence[str | float], dated: bool) -> dict[str, Any]:
    """Rasters in a form that any process can open, from any folder."""
    files = [anchored(each, Path.cwd()) for each in rasters]
    return {"files": files, "nodata": list(nodata), "dated": dated}


def with_rasters(frame: pd.DataFrame, rasters: dict[str, Any] | Scene) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    frame.attrs = {**frame.attrs, RASTERS: rasters}
    return frame


@contextmanager
def open_scene(
    rasters: dict[str, Any] | Scene, names: Sequence[str], categorical: Sequence[str]
) -> Iterator[Scene]:
    if isinstance(rasters, Scene):
        yield rasters
        return
    dated = rasters.get("dated", False)
    with Stack(rasters["files"], nodata=rasters["nodata"], announced=True, cubes=dated) as stack:
        stack.select(names, categorical)
        yield Scene(cast(Stack, Strip(stack)) if stack.dates else stack)
