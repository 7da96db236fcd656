"""What a user could pick instead. Each gets one core, and validates in its own way."""

import tempfile
from importlib import import_module
from importlib.metadata import version

import numpy as np
import pandas as pd

from board.entrant import Entrant
from board.store import LEVEL

_AS_FEATURES = {"_x": "x_place", "_y": "y_place", "_time": "date", "_group": "group_label"}


def features(X: pd.DataFrame) -> pd.DataFrame:
    X = X.rename(columns=_AS_FEATURES)
    return X.drop(columns=[name for name in X if name.startswith("_")])


def indicators(X: pd.DataFrame) -> np.ndarray:
    return pd.get_dummies(features(X)).to_numpy(float)


class Peer(Entrant):
    distribution: str
    module: str

    def __init__(self) -> None:
        self.imported = import_module(self.module)
        self.library = f"{self.distribution} {version(self.distribution)}"


class AutoGluon(Peer):
    """Its default models, bagged eight times, for 60 s."""

    distribution = module = "autogluon.tabular"

    def fit(self, X: pd.DataFrame, y: np.ndarray, to_map: pd.DataFrame) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.model = self.imported.TabularPredictor(
            "_target", "regression", path=f"{self.folder.name}/models", verbosity=0
        )
        self.model.fit(
            features(X).assign(_target=y),
            time_limit=60,
            num_cpus=1,
            num_bag_folds=8,
            ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
        )
        self.model.persist()
        print(*self.model.model_names())

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.model.predict(features(X)).to_numpy()


class FLAML(Peer):
    """Its default search, for 20 s."""

    distribution = module = "flaml"

    def fit(self, X: pd.DataFrame, y: np.ndarray, to_map: pd.DataFrame) -> None:
        self.model = self.imported.AutoML(
            task="regression", metric="rmse", time_budget=20, n_jobs=1, seed=0, verbose=0
        )
        self.model.fit(features(X), y)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.model.predict(features(X))


class PlainForest(Peer):
    """scikit-learn's, with 500 trees."""

    distribution, module = "scikit-learn", "sklearn.ensemble"

    def fit(self, X: pd.DataFrame, y: np.ndarray, to_map: pd.DataFrame) -> None:
        self.model = self.imported.RandomForestRegressor(500, random_state=0)
        self.model.fit(indicators(X), y)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.model.predict(indicators(X))


class MAPIE(Peer):
    """Its default cross-conformal intervals (CV+, five shuffled folds), around a default forest."""

    distribution, module = "mapie", "mapie.regression"

    def fit(self, X: pd.DataFrame, y: np.ndarray, to_map: pd.DataFrame) -> None:
        from sklearn.ensemble import RandomForestRegressor
        from sklearn.model_selection import KFold

        self.model = self.imported.CrossConformalRegressor(
            RandomForestRegressor(random_state=0), LEVEL, cv=KFold(5, shuffle=True, random_state=0)
        )
        self.model.fit_conformalize(indicators(X), y)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        # Its one forest on all plots: the mean of the folds' forests is far slower for a map.
        return self.model.predict(indicators(X), None)

    def predict_with_bounds(self, X: pd.DataFrame) -> np.ndarray:
        prediction, bounds = self.model.predict_interval(indicators(X))
        return np.vstack([prediction, bounds[:, :, 0].T])


PEERS: dict[str, type[Peer]] = {
    "AutoGluon": AutoGluon,
    "FLAML": FLAML,
    "plain-forest": PlainForest,
    "MAPIE": MAPIE,
}
