"""A model's map of a raster stack."""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window

from zoo.data.grid import slices_within
from zoo.data.ground import reproject_points
from zoo.data.halos import widened
from zoo.data.sampling import NOTHING_TO_MAP, sample_cells, usable
from zoo.data.scene import RASTERS, Scene, described, with_rasters
from zoo.data.schema import CELL, GROUP, PLACE, as_classes
from zoo.data.stack import Stack
from zoo.data.writer import check_raster_path, write_raster
from zoo.mapping.engine import map_blocks
from zoo.mapping.predictor import Predictor
from zoo.runtime.errors import InputError, warn
from zoo.runtime.files import PathLike
from zoo.runtime.threads import thread_budget
from zoo.uncertainty.applicability import APPLICABILITY_COLUMNS

MOST_UNSEEN_CLASSES = 100


@dataclass(frozen=True)
class Map:
    """A written map. `unseen` counts the cells of each class that training never saw."""

    path: Path
    bands: tuple[str, ...]
    mapped_cells: int
    unseen: dict[str, int]


def predict_raster(
    model: Any,
    rasters: Any,
    out: PathLike | None = None,
    *,
    mask: PathLike | None = None,
    nodata: Sequence[str | float] = (),
    features: Sequence[str] = (),
    categorical: Sequence[str] = (),
    missing: str | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
) -> Any:
    """Map any fitted regressor. Trees are compiled where that pays.

    Parameters
    ----------
    model
        A fitted regressor, or the path of a model file.
    rasters
        Paths, each as `[NAME=]FILE`, or an xarray Dataset or DataArray. Bands bind by name, and
        the map has the first raster's grid.
    out
        The Cloud Optimized GeoTIFF to write. Without it the map is returned in memory.
    mask
        A raster whose zeros and nodata are left out.
    nodata
        Fill values that the files do not declare. Those given in training apply as well.
    features
        For a model fitted without names: its bands, in order.
    categorical
        For another library's model that does not show them itself: the bands that hold classes.
    missing
        For a model that is not `Calibrated`: whether a cell that lacks a band is nodata ("drop",
        the default) or goes to the model with NaN ("predict").

    Returns
    -------
    Map, or xarray.Dataset without `out`
        With `prediction`, and for a `Calibrated` model `lower`, `upper`, `dissimilarity` and
        `applicable`. A `Bootstrapped` model gives its refits' mean, SD and percentiles instead.
    """
    predictor = Predictor(model, missing, applicability=True)
    nodata = [*predictor.metadata.get("nodata", ()), *nodata]
    with thread_budget(jobs), Stack(rasters, mask=mask, nodata=nodata) as stack:
        if out is not None:
            check_raster_path(out, overwrite, stack.files)
            if stack.grid.crs is None:
                warn(f"The input has no CRS, so {out} has none. Give it one with .rio.write_crs().")
        grid = stack.grid
        predictor.bind(stack.names, grid.height * grid.width, features, categorical)
        mapper = _Mapper(predictor, stack)
        with closing(mapper.blocks()) as blocks:
            if out is None:
                return _in_memory(blocks, stack, predictor.outputs)
            write_raster(
                out,
                grid,
                predictor.outputs,
                blocks,
                block_height=stack.block_shape[0],
                units=[
                    None if name in APPLICABILITY_COLUMNS else predictor.metadata.get("unit")
                    for name in predictor.outputs
                ],
                tags=mapper.tags,
                overwrite=overwrite,
            )
    return Map(Path(out), predictor.outputs, mapper.mapped_cells, dict(mapper.unseen))


def cell_features(model: Any, rasters: Any, cells: np.ndarray) -> pd.DataFrame:
    """What the model gets for some cells, by number, when it maps these rasters."""
    predictor = Predictor(model, None)
    nodata = predictor.metadata.get("nodata", ())
    with Stack(rasters, nodata=nodata) as stack:
        predictor.bind(stack.names, len(cells), (), ())
        mapper = _Mapper(predictor, stack)
        frame = mapper.frame(sample_cells(stack, cells)[0].T, stack.grid.whole, cells)
    return with_rasters(frame, described(stack.rasters, nodata))


class _Mapper:
    """Turns a stack's blocks into the model's rows and back, and counts what it maps."""

    def __init__(self, predictor: Predictor, stack: Stack) -> None:
        if predictor.needs_time:
            raise InputError("The model needs a date, which rasters lack. Predict on a table.")
        self.predictor, self.stack = predictor, stack
        # Numbers first, so that they are one slice of each block.
        self.numeric = [name for name in predictor.inputs if name not in predictor.categorical]
        bands = [predictor.inputs[name] for name in self.numeric + predictor.categorical]
        stack.select(list(dict.fromkeys(bands)), bands[len(self.numeric) :])
        # A band that gives only the groups comes last. A gap in it is an unknown group.
        self._n_features = len({band for name, band in predictor.inputs.items() if name != GROUP})
        stack.halo = predictor.halo
        self.mapped_cells = 0
        self.unseen: Counter[str] = Counter()
        self.tags = {
            key: predictor.metadata[key] for key in ["target"] if key in predictor.metadata
        }
        if "upper" in predictor.outputs:
            self.tags["interval_level"] = predictor.model.level
        if "applicable" in predictor.outputs:
            self.tags["dissimilarity_threshold"] = predictor.model.applicability_.threshold

    def blocks(self) -> Generator[tuple[Window, np.ndarray]]:
        for window, (values, cells, unseen) in map_blocks(self.stack, self._predict, "Mapping"):
            self.mapped_cells += cells
            self.unseen.update(unseen)
            if cells:
                yield window, values
        if not self.mapped_cells:
            raise InputError(NOTHING_TO_MAP)
        self.predictor.warn_of_unseen(self.unseen, "cells")
        self.unseen = Counter(dict(self.unseen.most_common(MOST_UNSEEN_CLASSES)))
        self.tags |= {
            f"unseen_{name.replace('=', '_')}": count for name, count in self.unseen.items()
        }

    def _predict(
        self, window: Window, values: np.ndarray, inside: np.ndarray
    ) -> tuple[np.ndarray, int, Counter[str]]:
        wide = widened(window, self.stack.halo)
        scene = Scene(self.stack, block=(wide, values))
        # With a halo this is a copy, so the scene's values stay as they are.
        values = values[:, *slices_within(window, wide)]
        values = np.array(values, copy=bool(self.stack.halo) or None).reshape(len(values), -1)
        wanted = inside.ravel() & usable(values[: self._n_features or None], self.predictor.missing)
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
        return result.reshape(-1, window.height, window.width), cells, unseen

    def frame(self, values: np.ndarray, window: Window, cells: np.ndarray) -> pd.DataFrame:
        """The model's input from the values, as (band, cell), of a window's chosen cells."""
        frame = pd.DataFrame(values[: len(self.numeric)].T, columns=self.numeric, copy=False)
        for name in self.predictor.categorical:
            band = values[self.stack.names.index(self.predictor.inputs[name])]
            frame[name] = as_classes(band)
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


def _in_memory(
    blocks: Iterator[tuple[Window, np.ndarray]], stack: Stack, names: Sequence[str]
) -> Any:
    from zoo.data.arrays import as_dataset

    values = np.full((len(names), stack.grid.height, stack.grid.width), np.nan, np.float32)
    for window, block in blocks:
        values[:, *window.toslices()] = block
    return as_dataset(values, names, stack.grid, getattr(stack.sources[0], "axes", None))
