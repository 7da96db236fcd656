"""The test rows of all folds, end to end, and choosing on them without flattering the choice."""

from dataclasses import dataclass

import numpy as np

from zoo.validation.folds import Folds


@dataclass(frozen=True, eq=False)
class HeldOut:
    """For each test of a row: its position in X, its fold and its target."""

    rows: np.ndarray
    fold: np.ndarray
    observed: np.ndarray
    n_rows: int

    @classmethod
    def of(cls, folds: Folds, y: np.ndarray) -> HeldOut:
        tests = [test for _, test in folds.splits]
        rows = np.concatenate(tests)
        return cls(rows, np.repeat(np.arange(len(tests)), [*map(len, tests)]), y[rows], len(y))

    @property
    def n_folds(self) -> int:
        return int(self.fold.max()) + 1

    def rmse(self, predictions: np.ndarray) -> float:
        return float(np.sqrt(np.mean((predictions - self.observed) ** 2)))

    def mean_fold_rmse(self, predictions: np.ndarray) -> float:
        return float(np.sqrt(self.fold_errors(predictions) / np.bincount(self.fold)).mean())

    def fold_errors(self, predictions: np.ndarray) -> np.ndarray:
        """Each fold's sum of squared errors."""
        return np.bincount(self.fold, (predictions - self.observed) ** 2)

    def winners_elsewhere(self, candidates: list[np.ndarray]) -> np.ndarray:
        """For each fold, the candidate whose predictions were best on the other folds."""
        errors = np.array([self.fold_errors(each) for each in candidates])
        # With one fold, there is no other to choose on.
        return (errors.sum(axis=1, keepdims=True) - errors * (self.n_folds > 1)).argmin(axis=0)

    def chosen_elsewhere(self, candidates: list[np.ndarray]) -> np.ndarray:
        """Those winners' predictions, by row. The overall winner's own would flatter it."""
        winners = self.winners_elsewhere(candidates)[self.fold]
        return self.by_row(np.array(candidates)[winners, np.arange(len(winners))])

    def by_row(self, predictions: np.ndarray) -> np.ndarray:
        """One prediction for each row of X, or NaN if it was not tested."""
        values = np.full(self.n_rows, np.nan)
        values[self.rows] = predictions
        return values
