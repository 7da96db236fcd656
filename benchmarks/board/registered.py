"""A registered model with its default settings, calibrated on folds aimed at the rows to map."""

from importlib.metadata import version

import numpy as np
import pandas as pd

import zoo
from board.entrant import Entrant, Unsuited
from board.store import LEVEL
from zoo.data.schema import GROUP, PLACE, has_place
from zoo.models.abilities import ByGroup
from zoo.models.adapter import adapt
from zoo.models.registry import distribution_of, registered
from zoo.models.spatial import is_spatial
from zoo.runtime.threads import job_limit

INNER_FOLDS = 5


class Registered(Entrant):
    def __init__(self, name: str) -> None:
        name, _, effort = name.partition("@")
        self.unfitted = adapt(zoo.create(name, effort=effort) if effort else name, 0)
        self.warms_up = not is_spatial(self.unfitted)  # few plots would not make that fit short
        owner = distribution_of(registered()[name][0])
        self.library = f"{owner} {version(owner)}"

    def fit(self, X: pd.DataFrame, y: np.ndarray, to_map: pd.DataFrame) -> None:
        model, self.scene = self.unfitted, X.attrs["map"]
        if is_spatial(model) and not self.scene["rasters"]:
            raise Unsuited("no rasters")
        if isinstance(model, ByGroup) and GROUP not in X:
            raise Unsuited("no groups")
        mapped = to_map[list(PLACE)].to_numpy() if has_place(X) else None
        folds = zoo.KNNDM(INNER_FOLDS, mapped, X.attrs.get("crs"))
        self.model = zoo.Calibrated(
            model, level=LEVEL, cv=folds, crs=X.attrs.get("crs"), applicability=False
        )
        try:
            with job_limit(1):
                self.model.fit(X, y)
        except zoo.InputError as error:
            if mapped is None and PLACE[0] in model.reserved_columns:
                raise Unsuited("no coordinates") from error
            raise

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        with job_limit(1):
            return self.model.predict(X)

    def predict_with_bounds(self, X: pd.DataFrame) -> np.ndarray:
        with job_limit(1):
            return self.model.predict_interval(X).to_numpy().T

    def map(self, block: pd.DataFrame) -> int:
        if not is_spatial(self.unfitted):
            return super().map(block)
        return zoo.predict_raster(self.model, **self.scene, jobs=1).prediction.size
