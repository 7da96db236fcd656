"""The base of models that predict a cell from its surroundings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.areas import cell_side
from zoo.data.grid import Grid
from zoo.data.ground import parse_crs, reproject_points
from zoo.data.scene import RASTERS, Scene, open_scene
from zoo.data.schema import CELL, TIME, has_place, place_of
from zoo.data.strip import Strip
from zoo.data.tiling import tile_cells
from zoo.models.base import FrameRegressor
from zoo.models.parts import simple_parts, unclipped
from zoo.runtime.errors import InputError
from zoo.runtime.tasks import map_on_threads

NEEDS_RASTERS = (
    "reads the cells around each plot, so it needs their rasters. Give --rasters without "
    "--plot-values table; in Python, take X from zoo.load_plots, and keep its attrs."
)
_CELLS_AT_ONCE, _MOST_STRETCH = 40_000, 1.4


def is_spatial(model: object) -> bool:
    """Whether it, or any model inside it, reads rasters and not the values in X."""
    return CELL in getattr(model, "reserved_columns", ())


def halo_of(model: object) -> int:
    """What a fitted model or its parts need around a block that may start anywhere."""
    parts = [part.model for part in simple_parts(unclipped(model)[0])]
    return max(getattr(each, "halo", 0) + getattr(each, "stride", 0) for each in parts)


class SpatialRegressor(FrameRegressor):
    """X names its bands and says where its rows lie. The values come from `X.attrs["rasters"]`.

    A subclass writes `_fit_scene` and `predict_block`, and declares `halo`, the cells on each side
    that a prediction may depend on, and `stride`, at multiples of which its blocks must start.
    """

    reserved_columns: tuple[str, ...] = (CELL,)

    @property
    def halo(self) -> int:
        raise NotImplementedError

    @property
    def stride(self) -> int:
        return 1

    def predict_block(self, values: np.ndarray) -> np.ndarray:
        """As (block, row, column), from the features as (block, band, row, column), with NaN.

        Only what lies further than the halo from a block's edges is used.
        """
        raise NotImplementedError

    def _fit_scene(
        self, scene: Scene, cells: np.ndarray, frame: pd.DataFrame, y: np.ndarray
    ) -> None:
        raise NotImplementedError

    def _fit(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        with self._scene_of(frame) as (scene, cells):
            self.cell_side_ = cell_side(_ground(scene))
            self._fit_scene(scene, cells, frame, y)

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        return self._at_rows(frame, self.predict_block, self.halo).astype(float)

    def _at_rows(
        self, frame: pd.DataFrame, compute: Callable[[np.ndarray], np.ndarray], halo: int
    ) -> np.ndarray:
        """What `compute` gives as (block, row, column, ...), at the cells of these rows."""
        with self._scene_of(frame) as (scene, cells):
            self._check_cell_size(scene)
            scene = scene.reaching(halo + self.stride)
            tiling = tile_cells(scene.grid, cells, halo, self.stride)
            order = scene.reading_order(*tiling.corners.T)
            count = max(1, _CELLS_AT_ONCE // int(np.prod(tiling.shape)))
            batch_of, place = np.divmod(np.argsort(order)[tiling.window_of], count)
            rows = pd.Series(batch_of).groupby(batch_of).indices

            def work(batch: int) -> np.ndarray:
                windows = map(tiling.window, order[batch * count : (batch + 1) * count])
                values = np.stack([scene.read(each, self.schema_.features) for each in windows])
                return compute(values)[place[rows[batch]], *tiling.within[rows[batch]].T]

            found = np.concatenate(list(map_on_threads(work, rows)))
        results = np.empty_like(found)
        results[np.concatenate(list(rows.values()))] = found
        return results

    @contextmanager
    def _scene_of(self, frame: pd.DataFrame) -> Iterator[tuple[Scene, np.ndarray]]:
        rasters: Any = frame.attrs.get(RASTERS)
        if rasters is None or not (CELL in frame or has_place(frame)):
            raise InputError(f"{type(self).__name__} {NEEDS_RASTERS}")
        with open_scene(rasters, self.schema_.features, list(self.schema_.categories)) as scene:
            cells = frame[CELL].to_numpy() if CELL in frame else self._cells(frame, scene)
            if isinstance(strip := scene.stack, Strip):
                cells = strip.cells_at(cells, frame.get(TIME))
            yield scene, cells

    def _cells(self, frame: pd.DataFrame, scene: Scene) -> np.ndarray:
        (x, y), crs = place_of(frame), frame.attrs.get("crs", self.crs_)
        if crs is not None and scene.grid.crs is not None:
            x, y = reproject_points(x, y, parse_crs(crs), scene.grid.crs)
        cells = _ground(scene).cells(x, y)
        if outside := int((cells < 0).sum()):
            raise InputError(
                f"{outside} rows of X lie off {scene.stack.files[0]}, so they have no "
                "surroundings. Leave them out."
            )
        return cells

    def _check_cell_size(self, scene: Scene) -> None:
        side = self.cell_side_ if scene.grid.crs is None else cell_side(_ground(scene))
        if not 1 / _MOST_STRETCH < side / self.cell_side_ < _MOST_STRETCH:
            raise InputError(
                f"The model learned patterns on cells of {self.cell_side_:.4g} m, but those of "
                f"{scene.stack.files[0]} are {side:.4g} m. Put a raster of the right size first: "
                "the others are aligned to it."
            )


def _ground(scene: Scene) -> Grid:
    return scene.stack.stack.grid if isinstance(scene.stack, Strip) else scene.grid
