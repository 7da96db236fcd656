"""Changes to whole bands: for a spatial model, what a change to a column of X is for others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from zoo.data.scene import Scene

_PLACES = 8


@dataclass(frozen=True)
class Shifted:
    name: str
    amount: float

    def __call__(self, scene: Scene, window: Window) -> np.ndarray:
        values = scene.unchanged(window).copy()
        values[scene.place(self.name)] += self.amount
        return values


@dataclass(frozen=True)
class Noisy:
    sds: Mapping[str, float]
    seed: Sequence[int]

    def __call__(self, scene: Scene, window: Window) -> np.ndarray:
        values, random = scene.unchanged(window).copy(), _random_in(window, self.seed)
        for name, sd in self.sds.items():
            values[scene.place(name)] += sd * random.standard_normal(values.shape[1:], np.float32)
        return values


@dataclass(frozen=True)
class Filled:
    """A share of each band's cells gets that band's fill."""

    fills: Mapping[str, float]
    share: float
    seed: Sequence[int]

    def __call__(self, scene: Scene, window: Window) -> np.ndarray:
        values, random = scene.unchanged(window).copy(), _random_in(window, self.seed)
        for name, fill in self.fills.items():
            band = values[scene.place(name)]
            band[(random.random(band.shape, np.float32) < self.share) & ~np.isnan(band)] = fill
        return values


@dataclass(frozen=True)
class Displaced:
    """Bands come from far away on the grid, which wraps around. They keep their texture.

    Where that place is nodata, the next of a few others serves.
    """

    names: Sequence[str]
    seed: Sequence[int]

    def __call__(self, scene: Scene, window: Window) -> np.ndarray:
        values, sizes = scene.unchanged(window).copy(), (scene.grid.height, scene.grid.width)
        places = [scene.place(name) for name in self.names]
        moved, waiting = values[places], ~np.isnan(values[places])
        for shift in np.random.default_rng(self.seed).uniform(0.1, 0.9, (_PLACES, 2)) * sizes:
            steps = shift.astype(int).tolist()
            rows, columns = map(_wrapped, window.toranges(), steps, sizes, strict=True)
            there = np.block(
                [[scene.unchanged(Window.from_slices(r, c))[places] for c in columns] for r in rows]
            )
            moved[waiting] = there[waiting]
            waiting &= np.isnan(there)
            if not waiting.any():
                break
        values[places] = moved
        return values


def _wrapped(span: tuple[int, int], shift: int, size: int) -> list[tuple[int, int]]:
    start = (span[0] + shift) % size
    end = start + span[1] - span[0]
    return [(start, end)] if end <= size else [(start, size), (0, end - size)]


def _random_in(window: Window, seed: Sequence[int]) -> np.random.Generator:
    return np.random.default_rng([*seed, window.row_off, window.col_off])
