"""Changes to a fold's held-out rows, and what they do to its model's predictions.

The sizes of the changes, the fills and the swapped-in values all come from the training rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from zoo.data.schema import GROUP, PLACE
from zoo.explanation.shapley import GROUPS, LOCATION
from zoo.explanation.variants import Variant, predict_variants, values_of
from zoo.models.base import FrameRegressor
from zoo.models.parts import refit, simple_parts, unclipped
from zoo.runtime.threads import one_blas_thread
from zoo.validation.loop import attempt, lower_limit

STEP, NOISE, MISSING, WEIGHT_CHANGE = 0.1, (0.05, 0.1, 0.2), (0.1, 0.2, 0.3), 0.2
SHARES_OF_PLOTS = (0.125, 0.25, 0.5, 0.75)
ROBUSTNESS = ("feature", "noise", "missing", "weight")
RUNS, SHUFFLES, MOST_ROWS = 10, 5, 5000
EVERY_FEATURE = "all features"
# The test, what it changes, by how much, and the number of the random run.
Key = tuple[str, str, float, int]
BASELINE: Key = ("baseline", "", 0, 0)


@dataclass(frozen=True)
class Perturbed:
    """One fold's rows, and their predictions after each change."""

    rows: np.ndarray
    predictions: dict[Key, np.ndarray]
    n_plots: dict[float, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Perturber:
    """An inspector for the cross-validation loop.

    `tests` are among `ROBUSTNESS`, "shuffle" and "plots". `sets` are features to shuffle together.
    """

    frame: pd.DataFrame
    y: np.ndarray
    units: np.ndarray
    tests: Sequence[str]
    sets: Mapping[str, Sequence[str]]
    seed: int | None

    def __call__(self, model: FrameRegressor, train: np.ndarray, test: np.ndarray) -> Perturbed:
        random = np.random.default_rng([self.seed or 0, test[0], len(test)])
        test = np.sort(random.permutation(test)[: 1 + MOST_ROWS * len(test) // len(self.y)])
        rows, known, least = (
            self.frame.iloc[test],
            self.frame.iloc[train],
            lower_limit(self.y[train]),
        )
        core, keys = unclipped(model)[0], []

        def variants() -> Iterator[Variant]:
            for key, variant in self._changes(core, rows, known, random):
                keys.append(key)
                yield variant

        with one_blas_thread():
            predicted = predict_variants(core, rows, variants())
            found, n_plots = dict(zip(keys, predicted, strict=True)), {}
            if "weight" in self.tests:
                found |= _reweighted(core, rows)
            if "plots" in self.tests:
                n_plots = self._fewer_plots(core, rows, train, random, found)
        return Perturbed(test, {k: np.maximum(v, least) for k, v in found.items()}, n_plots)

    def _changes(
        self,
        model: FrameRegressor,
        rows: pd.DataFrame,
        known: pd.DataFrame,
        random: np.random.Generator,
    ) -> Iterator[tuple[Key, Variant]]:
        yield BASELINE, {}
        schema = model.schema_
        numeric, numbers = schema.numeric, schema.numbers(rows, np.float64)
        training = pd.DataFrame(schema.numbers(known, np.float64))
        sd, median = training.std().fillna(0).to_numpy(), training.median().to_numpy()
        classes = {name: values_of(rows[name]) for name in schema.categories}
        for place, name in enumerate(numeric if "feature" in self.tests else ()):
            for step in (STEP, -STEP):
                yield ("feature", name, step, 0), {name: numbers[:, place] + step * sd[place]}
        for amount in NOISE if "noise" in self.tests else ():
            for run in range(RUNS):
                noisy = numbers + amount * sd * random.standard_normal(numbers.shape)
                yield (
                    ("noise", EVERY_FEATURE, amount, run),
                    dict(zip(numeric, noisy.T, strict=True)),
                )
        commonest = {name: known[name].mode().head(1) for name in classes}
        for amount in MISSING if "missing" in self.tests else ():
            for run in range(RUNS):
                filled = np.where(random.random(numbers.shape) < amount, median, numbers)
                variant = dict(zip(numeric, filled.T, strict=True))
                for name, fill in commonest.items():
                    variant[name] = classes[name].copy()
                    variant[name][random.random(len(rows)) < amount] = next(iter(fill), None)
                yield ("missing", EVERY_FEATURE, amount, run), variant
        if "shuffle" in self.tests:
            sets = {name: [name] for name in schema.features} | dict(self.sets)
            for subject, columns in [(LOCATION, PLACE), (GROUPS, (GROUP,))]:
                if set(columns) <= set(model.reserved_columns) & set(rows.columns):
                    sets[subject] = list(columns)
            pool = {name: values_of(known[name]) for name in known}
            for run in range(SHUFFLES):
                others = random.integers(len(known), size=len(rows))
                for subject, names in sets.items():
                    yield ("shuffle", subject, 1, run), {name: pool[name][others] for name in names}

    def _fewer_plots(
        self,
        model: FrameRegressor,
        rows: pd.DataFrame,
        train: np.ndarray,
        random: np.random.Generator,
        found: dict[Key, np.ndarray],
    ) -> dict[float, int]:
        """Add the predictions of refits on nested shares of the training units."""
        parts, order = simple_parts(model), random.permutation(np.unique(self.units[train]))
        n_plots = {1.0: len(train)}
        found["plots", "", 1.0, 0] = found[BASELINE]
        for share in SHARES_OF_PLOTS:
            kept = train[np.isin(self.units[train], order[: round(share * len(order))])]
            frame, y = self.frame.iloc[kept], self.y[kept]
            predicted = attempt(lambda: refit(parts, frame, y).predict(rows))  # noqa: B023
            if len(kept) >= 5 and not isinstance(predicted, str):
                found["plots", "", share, 0], n_plots[share] = predicted, len(kept)
        return n_plots


def _reweighted(model: FrameRegressor, rows: pd.DataFrame) -> dict[Key, np.ndarray]:
    """With one member's weight changed, and all scaled to sum to one again."""
    parts = simple_parts(model)
    members = [*dict.fromkeys(part.member for part in parts if part.member)]
    if len(members) < 2:
        return {}
    predictions = np.array([part.model.predict(rows) for part in parts])
    weights, blended = np.array([(p.weight, bool(p.member)) for p in parts]).T
    found: dict[Key, np.ndarray] = {}
    for member in members:
        for change in (WEIGHT_CHANGE, -WEIGHT_CHANGE):
            changed = weights * [1 + change * (part.member == member) for part in parts]
            changed = np.where(blended, changed / (changed @ blended), weights)
            found["weight", member, change, 0] = changed @ predictions
    return found
