"""Two dates' densities and tree cover on one grid, and the map of the change in their stock."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from zoo.data.sampling import sample_cells
from zoo.data.stack import Stack
from zoo.data.writer import write_raster
from zoo.dynamics.change.modes import MODES, is_forest, mode_codes
from zoo.mapping.engine import map_blocks
from zoo.runtime.errors import InputError, warn

_PERCENT = ("%", "percent", "pct")
# Products mark water or gaps with a few values above 100. With more, it is no cover.
_MOST_FLAGS = 4
_CLASSES = ("mode", "applicable")


@dataclass(frozen=True)
class Cover:
    """A stack of one band for each date. Its values over `whole` are shares of the ground."""

    stacks: Sequence[Stack]
    whole: float
    least: float

    @classmethod
    def of(cls, stacks: Sequence[Stack], least: float) -> Cover:
        """Percent if the band says so or any value is above 1."""
        wholes = []
        for stack in stacks:
            highs, odd = zip(
                *(found for _, found in map_blocks(stack, _survey, "Reading the cover")),
                strict=True,
            )
            high, flags = np.fmax.reduce(highs), np.unique(np.concatenate(odd))
            file = stack.dated_label or stack.files[0]
            if len(flags) > _MOST_FLAGS or (np.isnan(high) and len(flags)):
                raise InputError(
                    f"The cover {file} holds {flags[-1]:g}, but cover runs from 0 to 1 or to 100. "
                    "Check --cover."
                )
            if np.isnan(high):
                raise InputError(f"The cover {file} has no value on the map. Check its extent.")
            if len(flags):
                shown = ", ".join(f"{flag:g}" for flag in flags)
                warn(f"The cover {file} holds {shown}, which is read as nodata.")
            in_percent = high > 1.001 or str(stack.unit_of(stack.names[0])).lower() in _PERCENT
            wholes.append(100 if in_percent else int(high > 0))
        if {1, 100} <= set(wholes):
            raise InputError(
                f"The cover {stacks[0].files[0]} runs to 100 at one date and to 1 at the other. "
                "Give both as percent, or both as shares."
            )
        return cls(stacks, max(1, *wholes), least)

    def shares(self, stored: Sequence[np.ndarray]) -> np.ndarray:
        values = np.array(stored)
        return np.where(_is_cover(values), values / self.whole, np.nan)


@dataclass(frozen=True)
class Stocks:
    """Stock per area is density × cover × `factor`, which is the carbon fraction.

    Each of the two `maps` has the density, and for a study `upper` and `applicable` too.
    Outside one date's mask the stock is 0, as it is in that date's total.
    """

    maps: Sequence[Stack]
    cover: Cover | None
    masks: Sequence[Stack]
    factor: float = 1.0

    def weights_at(self, cells: np.ndarray) -> np.ndarray:
        """As (date, cell): what turns a density into a stock."""

        def read(stacks: Sequence[Stack]) -> list[np.ndarray]:
            return [sample_cells(stack, cells)[0][:, 0] for stack in stacks]

        weights = np.full((2, len(cells)), self.factor)
        if self.cover:
            weights *= self.cover.shares(read(self.cover.stacks))
        return np.where(np.abs(read(self.masks)) > 0, weights, 0) if self.masks else weights

    def write(self, path: Path, unit: str | None, tags: dict, persistence: float | None) -> float:
        """Write the map, and give the share of the cells with one date only, which it leaves out.

        With `persistence`, the correlation of a cell's errors at the two dates, it has intervals.
        """
        names = ["change", "before", "after", *["mode"] * bool(self.cover)]
        names += ["lower", "upper", "applicable"] * (persistence is not None)
        first, counts = self.maps[0], np.zeros(2)

        def compute(window: Window, values: np.ndarray, _: np.ndarray) -> tuple:
            return self._block(window, np.array([values, self.maps[1].read(window)]), persistence)

        def blocks() -> Generator[tuple[Window, np.ndarray]]:
            for window, (values, *found) in map_blocks(first, compute, "Mapping the change"):
                counts[:] += found
                yield window, values
            if not counts[0]:
                raise InputError(
                    "No cell has a value at both dates. Check that the maps, the cover and any "
                    "mask are of the same place."
                )

        legend = {"modes": ", ".join(f"{code} {mode}" for code, mode in enumerate(MODES))}
        with closing(blocks()) as computed:
            write_raster(
                path,
                first.grid,
                names,
                computed,
                block_height=first.block_shape[0],
                classes=_CLASSES,
                units=[None if name in _CLASSES else unit for name in names],
                tags=tags | (legend if self.cover else {}),
            )
        return counts[1] / counts.sum()

    def _block(self, window: Window, maps: np.ndarray, persistence: float | None) -> tuple:
        """From `maps` as (date, band, row, column): the bands, and the cells kept and left out."""
        density, extra = maps[:, 0], []
        inside = np.ones(density.shape, bool)
        if self.masks:
            inside = np.abs([stack.read(window)[0] for stack in self.masks]) > 0
        weights, known = np.float32(self.factor) * inside, ~np.isnan(density)
        some = known.any(axis=0)
        if cover := self.cover:
            shares = cover.shares([stack.read(window)[0] for stack in cover.stacks]) * inside
            # A map of forest alone has no value on other land, and that is a stock of 0.
            known = (known | ~is_forest(shares, cover.least)) & ~np.isnan(shares)
            shares[~inside] = 0
            weights, extra = weights * shares, [mode_codes(shares[0], shares[1], cover.least)]
        counted = inside.any(axis=0) & (some | known.all(axis=0))
        known = (known | ~inside) & counted
        before, after = np.where(known, np.nan_to_num(density) * weights, np.nan).astype("f4")
        change, both = after - before, known.all(axis=0)
        if persistence is not None:
            one, other = np.nan_to_num(maps[:, 1] - density) * weights
            reach = np.sqrt((one - other) ** 2 + 2 * (1 - persistence) * one * other)
            extra += [change - reach, change + reach, np.nan_to_num(np.fmin(*maps[:, 2]), nan=1)]
        values = np.array([change, before, after, *extra], np.float32)
        values[3:, ~both] = np.nan
        return values, int(both.sum()), int((counted & ~both).sum())


def _is_cover(values: np.ndarray) -> np.ndarray:
    return (values >= 0) & (values <= 100.001)


def _survey(window: Window, values: np.ndarray, _: np.ndarray) -> tuple[float, np.ndarray]:
    """The highest cover, and some of the values that are none."""
    valid = _is_cover(values)
    high = values.max(where=valid, initial=0) if valid.any() else np.nan
    return high, np.unique(values[~valid & ~np.isnan(values)])[-_MOST_FLAGS - 1 :]
