"""What a stack asks of any source: its grid, its named bands and their stored values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from rasterio.windows import Window

from zoo.data.grid import Grid


@dataclass(frozen=True)
class Band:
    name: str
    index: int
    dtype: np.dtype
    nodata: float | None = None
    scale: float = 1.0
    offset: float = 0.0
    unit: str | None = None


@runtime_checkable
class Source(Protocol):
    label: str
    grid: Grid
    bands: list[Band]
    block_shape: tuple[int, int]

    def read(self, bands: Sequence[Band], window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        """Stored values as (band, row, column), and where a mask band hides them."""

    def close(self) -> None: ...
