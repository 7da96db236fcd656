"""What the leaderboard asks of a model or a peer."""

from abc import ABC, abstractmethod

import numpy as np
import pandas as pd


class Unsuited(Exception):
    """The task lacks what the entrant needs. That is no failure."""


class Entrant(ABC):
    library: str
    warms_up = False

    @abstractmethod
    def fit(self, X: pd.DataFrame, y: np.ndarray, to_map: pd.DataFrame) -> None:
        """`to_map` has the rows that will be predicted, without their target."""

    @abstractmethod
    def predict(self, X: pd.DataFrame) -> np.ndarray: ...

    def predict_with_bounds(self, X: pd.DataFrame) -> np.ndarray:
        """As (output, row): the prediction, then its lower and upper bound if there are any."""
        return self.predict(X)[None]

    def map(self, block: pd.DataFrame) -> int:
        """Predict as a map would, and tell for how many pixels."""
        return len(self.predict(block))
