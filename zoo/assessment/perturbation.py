"""Changes to a fold's held-out rows, and what they do to its model's predictions.

The sizes of the changes, the fills and the swapped-in values all come from the training rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from zoo.data.schema import GROUP, PLACE, TIME
from zoo.explanation.band_changes import Displaced, Filled, Noisy, Shifted
from zoo.explanation.shapley import DATE, GROUPS, LOCATION
from zoo.explanation.variants import BANDS, Variant, predict_variants, values_of
from zoo.models.base import FrameRegressor
from zoo.models.parts import refit, simple_parts, unclipped
from zoo.models.spatial import is_spatial
from zoo.runtime.threads import one_blas_thread
from zoo.validation.loop import attempt, lower_limit

STEP, NOISE, MISSING, WEIGHT_CHANGE = 0.1, (0.05, 0.1, 0.2), (0.1, 0.2, 0.3), 0.2
SHARES_OF_PLOTS = (0.125, 0.25, 0.5, 0.75)
ROBUSTNESS = ("feature", "noise", "missing", "weight")
RUNS, SHUFFLES, MOST_ROWS = 10, 5, 5000
# A spatial model computes a thousand cells for each plot that stands alone.
SPATIAL_RUNS, MOST_SPATIAL_ROWS = 3, 2000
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
        most = MOST_SPATIAL_ROWS if is_spatial(model) else MOST_ROWS
        test = np.sort(random.permutation(test)[: 1 + most * len(test) // len(self.y)])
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
        runs, shuffles = (SPATIAL_RUNS,) * 2 if is_spatial(model) else (RUNS, SHUFFLES)
        seed = [self.seed or 0, len(known)]
        for place, name in enumerate(numeric if "feature" in self.tests else ()):
            for step in (STEP, -STEP):
                shift = step * sd[place]
                variant: dict = {name: numbers[:, place] + shift, BANDS: Shifted(name, shift)}
                yield ("feature", name, step, 0), variant
        for amount in NOISE if "noise" in self.tests else ():
            for run in range(runs):
                noisy = numbers + amount * sd * random.standard_normal(numbers.shape)
                variant = dict(zip(numeric, noisy.T, strict=True))
                variant[BANDS] = Noisy(dict(zip(numeric, amount * sd, strict=True)), [*seed, run])
                yield ("noise", EVERY_FEATURE, amount, run), variant
        commonest = {name: known[name].mode().head(1) for name in classes}
        fills = dict(zip(numeric, median, strict=True))
        fills |= {name: value for name, fill in commonest.items() for value in fill}
        for amount in MISSING if "missing" in self.tests else ():
            for run in range(runs):
                filled = np.where(random.random(numbers.shape) < amount, median, numbers)
                variant = dict(zip(numeric, filled.T, strict=True))
                for name, fill in commonest.items():
                    variant[name] = classes[name].copy()
                    variant[name][random.random(len(rows)) < amount] = next(iter(fill), None)
                variant[BANDS] = Filled(fills, amount, [*seed, run])
                yield ("missing", EVERY_FEATURE, amount, run), variant
        if "shuffle" in self.tests:
            sets = {name: [name] for name in schema.features} | dict(self.sets)
            for subject, columns in [(LOCATION, PLACE), (GROUPS, (GROUP,)), (DATE, (TIME,))]:
                if set(columns) <= set(model.reserved_columns) & set(rows.columns):
                    sets[subject] = list(columns)
            pool = {name: values_of(known[name]) for name in known}
            for run in range(shuffles):
                others = random.integers(len(known), size=len(rows))
                for subject, names in sets.items():
                    variant = {name: pool[name][others] for name in names}
                    if bands := [name for name in names if name in schema.features]:
                        variant[BANDS] = Displaced(bands, [*seed, run])
                    yield ("shuffle", subject, 1, run), variant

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
