"""Ways to propose sets of features. Each sees training rows only, and yields one set for a size."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import scipy
from scipy import special
from sklearn.base import clone

from zoo.data.schema import Schema, as_classes, reported_groups
from zoo.explanation.variants import influence
from zoo.models.base import FrameRegressor
from zoo.models.encoding import Encoder
from zoo.runtime.errors import InputError, choices
from zoo.validation.folds import inner_splits

# A set of features, and the model fitted on it if the selector had to fit one.
Step = tuple[list[str], FrameRegressor | None]
Selector = Callable[[FrameRegressor, pd.DataFrame, np.ndarray, list[str]], Iterator[Step]]

P_TO_ENTER, P_TO_LEAVE = 0.05, 0.10
MOST_STEPS = 30
FEWEST_PLOTS_IN_A_GROUP = 6
_SHORTLIST, _PATIENCE = 4, 2
NEEDS_GROUPS = "The selector 'stepwise-by-group' needs groups. Name them with --group."


def keeping(frame: pd.DataFrame, features: list[str], kept: list[str]) -> pd.DataFrame:
    """The frame without its other features. Reserved columns stay."""
    return frame.drop(columns=[*set(features) - set(kept)])


def rfe(
    model: FrameRegressor, frame: pd.DataFrame, y: np.ndarray, features: list[str]
) -> Iterator[Step]:
    """Refit, and drop the quarter that moves the model's predictions least when shuffled."""
    kept = features
    while kept:
        rows = keeping(frame, features, kept)
        fitted = clone(model).fit(rows, y)
        yield kept, fitted
        order = np.argsort(-influence(fitted, rows, kept), kind="stable")
        kept = [kept[place] for place in sorted(order[: len(kept) - max(1, len(kept) // 4)])]


def stepwise(
    model: FrameRegressor, frame: pd.DataFrame, y: np.ndarray, features: list[str]
) -> Iterator[Step]:
    """In least squares, the most significant feature enters, and any that no longer is leaves."""
    return ((kept, None) for kept in _steps(frame, y, features, MOST_STEPS, at_least=1))


def significant_features(frame: pd.DataFrame, y: np.ndarray, features: list[str]) -> list[str]:
    """Where `stepwise` ends, with a step for every three plots at most. It may keep nothing."""
    return [[], *_steps(frame, y, features, min(MOST_STEPS, len(y) // 3), at_least=0)][-1]


def significant_in_any_group(
    frame: pd.DataFrame, y: np.ndarray, groups: np.ndarray, features: list[str]
) -> list[str]:
    """The features that a stepwise regression keeps in any one group. `groups` count from 0."""
    counts, kept = np.bincount(groups), set()
    for group in np.flatnonzero(counts >= FEWEST_PLOTS_IN_A_GROUP) if len(counts) > 1 else ():
        kept.update(significant_features(frame[groups == group], y[groups == group], features))
    return [name for name in features if name in kept]


def stepwise_by_group(
    model: FrameRegressor, frame: pd.DataFrame, y: np.ndarray, features: list[str]
) -> Iterator[Step]:
    """One set: what a stepwise regression keeps on all plots or in any group, and one at least."""
    if (groups := reported_groups(frame)) is None:
        raise InputError(NEEDS_GROUPS)
    codes = pd.factorize(as_classes(groups), use_na_sentinel=False)[0]
    kept = significant_features(frame, y, features) or next(stepwise(model, frame, y, features))[0]
    kept = kept + significant_in_any_group(frame, y, codes, features)
    yield [name for name in features if name in kept], None


def _steps(
    frame: pd.DataFrame, y: np.ndarray, features: list[str], most: int, at_least: int
) -> Iterator[list[str]]:
    columns = _columns(frame, features)
    kept: list[str] = []
    for _ in range(min(most, 2 * len(features))):
        entering = _log_p_values(columns, y, kept, [name for name in features if name not in kept])
        best = min(entering, key=entering.__getitem__, default=None)
        if best is None or (len(kept) >= at_least and entering[best] > np.log(P_TO_ENTER)):
            return
        kept = [*kept, best]
        for name in kept[:-1]:
            others = [each for each in kept if each != name]
            if _log_p_values(columns, y, others, [name])[name] > np.log(P_TO_LEAVE):
                kept = others
        yield kept


def forward(
    model: FrameRegressor, frame: pd.DataFrame, y: np.ndarray, features: list[str]
) -> Iterator[Step]:
    """Add the feature that most lowers the model's error on inner folds, until two fail to.

    Each step tries only the few features that best foresee the current errors.
    """
    splits = inner_splits(None, frame, y, n_splits=3)
    if not splits:
        yield features, None
        return
    tested = np.concatenate([test for _, test in splits])

    def errors_with(kept: list[str]) -> np.ndarray:
        rows = keeping(frame, features, kept)
        parts = [clone(model).fit(rows.iloc[a], y[a]).predict(rows.iloc[b]) for a, b in splits]
        return y[tested] - np.concatenate(parts)

    curves, errors = _columns(frame.iloc[tested], features, curved=True), y[tested]
    kept: list[str] = []
    history: list[float] = []
    while len(kept) < min(MOST_STEPS, len(features)):
        promise = _log_p_values(curves, errors, [], [name for name in features if name not in kept])
        tried = {
            n: errors_with([*kept, n])
            for n in sorted(promise, key=promise.__getitem__)[:_SHORTLIST]
        }
        best = min(tried, key=lambda name: float(np.sum(tried[name] ** 2)))
        kept, errors = [*kept, best], tried[best]
        yield kept, None
        history.append(float(errors @ errors))
        if len(history) - np.argmin(history) > _PATIENCE:
            return


SELECTORS: dict[str, Selector] = {
    "rfe": rfe,
    "stepwise": stepwise,
    "stepwise-by-group": stepwise_by_group,
    "forward": forward,
}


def selector_named(name: str) -> Selector:
    if str(name).lower() not in SELECTORS:
        raise InputError(f"No selector is named {name!r}. {choices(str(name), SELECTORS)}")
    return SELECTORS[name.lower()]


def _columns(
    frame: pd.DataFrame, features: list[str], curved: bool = False
) -> dict[str, np.ndarray]:
    """Each feature's columns of a design matrix: several for classes, gaps or a curve."""
    encoder = Encoder.learn(Schema.learn(frame[features]), frame)
    matrix, owners = encoder.matrix(frame, np.float64), np.array(encoder.sources)
    if curved:
        ranks = 2 * scipy.stats.rankdata(matrix, axis=0) / len(matrix) - 1
        matrix, owners = np.hstack([ranks, ranks**2, ranks**3]), np.tile(owners, 3)
    spread = np.where(np.ptp(matrix, axis=0) > 0, matrix.std(axis=0), np.inf)
    matrix = (matrix - matrix.mean(axis=0)) / spread
    return {name: matrix[:, np.flatnonzero(owners == name)] for name in features}


def _log_p_values(
    columns: dict[str, np.ndarray], y: np.ndarray, kept: list[str], candidates: list[str]
) -> dict[str, float]:
    """The partial F-test of adding each candidate to a least-squares fit on those kept."""
    basis = _basis(np.hstack([np.ones((len(y), 1)), *(columns[name] for name in kept)]))
    errors = y - basis @ (basis.T @ y)
    logs, negligible = dict.fromkeys(candidates, 0.0), 1e-12 * len(y) * y.var()
    for name in candidates:
        new = _basis(columns[name] - basis @ (basis.T @ columns[name]))
        explained, spare = np.sum((errors @ new) ** 2), len(y) - basis.shape[1] - new.shape[1]
        if spare > 0 and explained > negligible:
            ratio = explained / new.shape[1] / max((errors @ errors - explained) / spare, 1e-300)
            p = special.fdtrc(new.shape[1], spare, ratio)
            # Beyond a float's reach, the ratio still orders the candidates.
            logs[name] = np.log(p) if p > 1e-300 else -700 - np.log(ratio)
    return logs


def _basis(matrix: np.ndarray) -> np.ndarray:
    if matrix.shape[1] == 1 and (length := np.linalg.norm(matrix)) > 1e-6:
        return matrix / length
    left, singular, _ = np.linalg.svd(matrix, full_matrices=False)
    return left[:, singular > 1e-6]
