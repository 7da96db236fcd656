"""From a stack's blocks to a model's rows, and back."""

from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window

from zoo.data.dates import Date
from zoo.data.grid import slices_within
from zoo.data.ground import reproject_points
from zoo.data.halos import widened
from zoo.data.sampling import NOTHING_TO_MAP, sample_cells, usable
from zoo.data.scene import RASTERS, Scene, described, with_rasters
from zoo.data.schema import CELL, GROUP, PLACE, TIME, as_classes
from zoo.data.stack import Stack, stack_with
from zoo.data.writer import Layout
from zoo.mapping.engine import compute_blocks
from zoo.mapping.predictor import Predictor
from zoo.runtime.errors import InputError
from zoo.uncertainty.applicability import APPLICABILITY_COLUMNS

MOST_UNSEEN_CLASSES = 100


@dataclass(frozen=True)
class Counts:
    """Mapped cells, and those of each class that training never saw."""

    cells: int = 0
    unseen: Counter[str] = field(default_factory=Counter)

    @property
    def most_unseen(self) -> dict[str, int]:
        return dict(self.unseen.most_common(MOST_UNSEEN_CLASSES))

    def __add__(self, other: Counts) -> Counts:
        return Counts(self.cells + other.cells, self.unseen + other.unseen)


def cell_features(
    model: Any, rasters: Any, cells: Mapping[Date | None, np.ndarray]
) -> pd.DataFrame:
    """What the model gets for some cells of each date, by number, when it maps these rasters."""
    predictor, frames = Predictor(model, None), []
    nodata = predictor.fills.entries
    with stack_with(predictor.features, rasters, nodata=nodata) as stack:
        predictor.bind(stack.names, sum(map(len, cells.values())), (), ())
        mapper = Mapper(predictor, stack)
        for date, own in cells.items():
            mapper.go_to(date)
            frames.append(mapper.frame(sample_cells(stack, own)[0].T, stack.grid.whole, own))
    frame = pd.concat(frames, ignore_index=True)
    return with_rasters(frame, described(stack.rasters, nodata, bool(stack.dates)))


class Mapper:
    """Turns a stack's blocks into the model's rows and back, and counts what it maps."""

    def __init__(self, predictor: Predictor, stack: Stack) -> None:
        self.predictor, self.stack = predictor, stack
        # Numbers first, so that they are one slice of each block.
        self.numeric = [name for name in predictor.inputs if name not in predictor.categorical]
        bands = [predictor.inputs[name] for name in self.numeric + predictor.categorical]
        stack.select(list(dict.fromkeys(bands)), bands[len(self.numeric) :])
        stack.require_units(predictor.metadata.get("band_units", {}))
        # A band that gives only the groups comes last. A gap in it is an unknown group.
        self._n_features = len({band for name, band in predictor.inputs.items() if name != GROUP})
        stack.halo = predictor.halo
        self.date: Date | None = None

    @property
    def layout(self) -> Layout:
        names, unit = self.predictor.outputs, self.predictor.metadata.get("unit")
        units = [None if name in APPLICABILITY_COLUMNS else unit for name in names]
        return Layout(self.stack.grid, names, units, self.stack.block_shape[0], ["applicable"])

    def tags(self, date: Date | None, counts: Counts) -> dict[str, object]:
        predictor = self.predictor
        tags = {key: predictor.metadata[key] for key in ["target"] if key in predictor.metadata}
        if "upper" in predictor.outputs:
            tags["interval_level"] = predictor.model.level
        if "applicable" in predictor.outputs:
            tags["dissimilarity_threshold"] = predictor.model.applicability_.threshold
        tags |= {f"unseen_{name.replace('=', '_')}": n for name, n in counts.most_unseen.items()}
        return tags | ({"date": str(date)} if date else {})

    def go_to(self, date: Date | None) -> None:
        if date != self.date:
            self.date = date
            self.stack.go_to(date)

    def blocks(
        self, date: Date | None, windows: Sequence[Window]
    ) -> Generator[tuple[Window, Any, Counts]]:
        """Each window with its values, which are None if the mask excludes it whole."""
        self.go_to(date)
        title = f"Mapping {date}" if date else "Mapping"
        for window, found in compute_blocks(self.stack, self._predict, title, windows):
            yield window, *(found or (None, Counts()))

    def wanted(self, date: Date | None, window: Window) -> np.ndarray:
        """Which of a window's cells would be mapped."""
        self.go_to(date)
        return self.stack.inside_mask(window) & self._usable(self.stack.read(window))

    def _usable(self, values: np.ndarray) -> np.ndarray:
        return usable(values[: self._n_features or None], self.predictor.missing)

    def report(self, counts: Counts) -> None:
        """On all that was mapped."""
        if not counts.cells:
            raise InputError(NOTHING_TO_MAP)
        self.predictor.warn_of_unseen(counts.unseen, "cells")

    def _predict(
        self, window: Window, values: np.ndarray, inside: np.ndarray
    ) -> tuple[np.ndarray, Counts]:
        wide = widened(window, self.stack.halo)
        scene = Scene(self.stack, block=(wide, values))
        # With a halo this is a copy, so the scene's values stay as they are.
        values = values[:, *slices_within(window, wide)]
        values = np.array(values, copy=bool(self.stack.halo) or None).reshape(len(values), -1)
        wanted = inside.ravel() & self._usable(values)
        result = np.full((len(self.predictor.outputs), len(wanted)), np.nan, np.float32)
        cells, unseen = int(np.count_nonzero(wanted)), Counter[str]()
        if cells:
            everywhere = cells == len(wanted)
            for band in () if everywhere else values:
                band[:cells] = band[wanted]  # in place: a second block would be slow to allocate
            frame = self.frame(values[:, :cells], window, wanted)
            if self.predictor.needs_rasters:
                frame.attrs[RASTERS] = scene
            for band, predicted in zip(result, self.predictor.predict(frame), strict=True):
                band[wanted] = predicted
            unseen = self.predictor.count_unseen(frame)
        return result.reshape(-1, window.height, window.width), Counts(cells, unseen)

    def frame(self, values: np.ndarray, window: Window, cells: np.ndarray) -> pd.DataFrame:
        """The model's input from the values, as (band, cell), of a window's chosen cells."""
        frame = pd.DataFrame(values[: len(self.numeric)].T, columns=self.numeric, copy=False)
        for name in self.predictor.categorical:
            band = values[self.stack.names.index(self.predictor.inputs[name])]
            frame[name] = as_classes(band)
        if self.date and (self.predictor.takes_time or self.predictor.needs_rasters):
            frame[TIME] = self.date.years
        if self.predictor.needs_place:
            frame[PLACE[0]], frame[PLACE[1]] = self._centres(*_on_grid(window, cells))
        if self.predictor.needs_rasters:
            rows, columns = _on_grid(window, cells)
            frame[CELL] = rows * self.stack.grid.width + columns
        return frame

    def _centres(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        grid, crs = self.stack.grid, self.predictor.crs
        x, y = grid.coordinates(rows + 0.5, columns + 0.5)
        if crs is None:
            return x, y
        if grid.crs is None:
            raise InputError("The model uses location, but the input has no CRS. Give it one.")
        return reproject_points(x, y, grid.crs, crs)


def _on_grid(window: Window, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of a window's cells, which come as a mask or by number."""
    rows, columns = np.divmod(np.flatnonzero(cells) if cells.dtype == bool else cells, window.width)
    return rows + window.row_off, columns + window.col_off
