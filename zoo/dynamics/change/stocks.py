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
from zoo.runtime.errors import InputError

_PERCENT = ("%", "percent", "pct")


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
            blocks = map_blocks(stack, lambda _, values, __: _range_of(values), "Reading the cover")
            low, high = _range_of(np.array([span for _, span in blocks]))
            name, file = stack.names[0], stack.dated_label or stack.files[0]
            if np.isnan(low):
                raise InputError(f"The cover {file} has no value on the map. Check its extent.")
            if low < 0 or high > 100.001:
                odd = low if low < 0 else high
                raise InputError(
                    f"The cover {file} holds {odd:g}, but cover runs from 0 to 1 or to 100. If "
                    f"that marks no data, pass --nodata {name}={odd:g}."
                )
            units = [b.unit for s in stack.sources for b in s.bands if b.name == name]
            wholes.append(
                100 if high > 1.001 or str(units[0]).lower() in _PERCENT else int(high > 0)
            )
        if {1, 100} <= set(wholes):
            raise InputError(
                f"The cover {stacks[0].files[0]} runs to 100 at one date and to 1 at the other. "
                "Give both as percent, or both as shares."
            )
        return cls(stacks, max(1, *wholes), least)


@dataclass(frozen=True)
class Stocks:
    """Stock per area is density × cover × `factor`, which is the carbon fraction.

    Each of the two `maps` has the density, and for a study `upper` and `applicable` too.
    """

    maps: Sequence[Stack]
    cover: Cover | None
    factor: float

    def weights_at(self, cells: np.ndarray) -> np.ndarray:
        """As (date, cell): what turns a density into a stock."""
        if self.cover is None:
            return np.full((2, len(cells)), self.factor)
        values = np.array([sample_cells(stack, cells)[0][:, 0] for stack in self.cover.stacks])
        return self.factor * values / self.cover.whole

    def write(self, path: Path, unit: str | None, tags: dict, persistence: float | None) -> float:
        """Write the map, and give the share of the cells with one date only, which it leaves out.

        With `persistence`, the correlation of a cell's errors at the two dates, it has intervals.
        """
        names = ["change", "before", "after", *["mode"] * bool(self.cover)]
        names += ["lower", "upper", "applicable"] * (persistence is not None)
        first, counts = self.maps[0], np.zeros(2)

        def compute(window: Window, values: np.ndarray, inside: np.ndarray) -> tuple:
            return self._block(
                window, np.array([values, self.maps[1].read(window)]), inside, persistence
            )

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
                classes=bool(self.cover),
                units=[None if name in ("mode", "applicable") else unit for name in names],
                tags=tags | (legend if self.cover else {}),
            )
        return counts[1] / counts.sum()

    def _block(
        self, window: Window, maps: np.ndarray, inside: np.ndarray, persistence: float | None
    ) -> tuple[np.ndarray, int, int]:
        """`maps` are (date, band, row, column)."""
        density, extra = maps[:, 0], []
        weights: np.ndarray = np.full((2, 1, 1), self.factor, np.float32)
        known = ~np.isnan(density)
        some = known.any(axis=0) & inside
        if cover := self.cover:
            shares = np.array([stack.read(window)[0] for stack in cover.stacks]) / cover.whole
            # A map of forest alone has no value where it was cleared, and that is a stock of 0.
            known = (known | ~is_forest(shares, cover.least)) & ~np.isnan(shares)
            weights, extra = weights * shares, [mode_codes(shares[0], shares[1], cover.least)]
        before, after = (np.nan_to_num(density) * weights).astype(np.float32)
        change = after - before
        if persistence is not None:
            one, other = np.nan_to_num(maps[:, 1] - density) * weights
            reach = np.sqrt((one - other) ** 2 + 2 * (1 - persistence) * one * other)
            extra += [change - reach, change + reach, np.fmin(*maps[:, 2])]
        values, both = np.array([change, before, after, *extra], np.float32), some & known.all(0)
        values[:, ~both] = np.nan
        return values, int(both.sum()), int((some & ~both).sum())


def _range_of(values: np.ndarray) -> tuple[float, float]:
    return np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
