"""What an ensemble's search minimises, and the blend that it has found so far."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.models.spaces import Distributions, as_distributions
from zoo.tuning.evaluator import Evaluator, Outcome, Request
from zoo.tuning.member import Member
from zoo.tuning.search import Trial
from zoo_optimizers.weights import solve_weights

WEIGHT = "weight"


@dataclass(frozen=True, eq=False)
class Blend:
    """An outcome and a weight for each member, by name."""

    outcomes: dict[str, Outcome]
    weights: np.ndarray

    @property
    def predictions(self) -> np.ndarray:
        return self.weights @ [outcome.predictions for outcome in self.outcomes.values()]


class BlendSearch:
    """A trial is one vector with every member's settings, each named `member.setting`.

    Attributes
    ----------
    best
        The best blend so far.
    errors
        The first failure of each member that had one.
    """

    def __init__(self, evaluator: Evaluator, members: dict[str, Member]) -> None:
        self.evaluator, self.held_out, self.members = evaluator, evaluator.held_out, members
        self.best: Blend | None = None
        self.best_rmse = math.inf
        self.errors: dict[str, str] = {}

    @property
    def space(self) -> Distributions:
        return _joined({name: member.space for name, member in self.members.items()})

    @property
    def start(self) -> dict[str, Any] | None:
        return None

    def evaluate(self, batch: list[dict[str, Any]]) -> list[Trial]:
        requests = [
            Request(
                member, {key: vector[f"{name}.{key}"] for key in member.space}, self._rival(name)
            )
            for vector in batch
            for name, member in self.members.items()
        ]
        outcomes = iter(self.evaluator.run(requests))
        return [self._record(v, {name: next(outcomes) for name in self.members}) for v in batch]

    def out_of_fold(self) -> np.ndarray:
        """For each fold, the predictions of the blend that the other folds choose, by row."""
        raise NotImplementedError

    def _rival(self, name: str) -> Outcome | None:
        return None

    def _score(self, vector: dict[str, Any], outcomes: dict[str, Outcome]) -> tuple[Blend, float]:
        """A trial's blend and RMSE, from the members that did not fail. It updates `best`."""
        raise NotImplementedError

    def _offer(self, blend: Blend, rmse: float) -> None:
        if rmse < self.best_rmse:
            self.best, self.best_rmse = blend, rmse

    def _record(self, vector: dict[str, Any], outcomes: dict[str, Outcome]) -> Trial:
        errors = {name: outcome.error for name, outcome in outcomes.items() if outcome.error}
        self.errors = errors | self.errors
        settings = {name: dict(outcome.settings) for name, outcome in outcomes.items()}
        rmse, state = math.nan, "failed"
        if usable := {name: each for name, each in outcomes.items() if name not in errors}:
            blend, rmse = self._score(vector, usable)
            states = {outcome.state for outcome in usable.values()}
            state = states.pop() if len(states) == 1 else "mixed"
            for name, weight in zip(blend.outcomes, blend.weights, strict=True):
                settings[name][WEIGHT] = float(weight)
        fits = sum(outcome.folds for outcome in outcomes.values())
        error = " ".join(f"{name}: {cause}" for name, cause in errors.items())
        return Trial(_joined(settings), rmse, self.best_rmse, state, fits, error)


class SearchedWeights(BlendSearch):
    """The textbook route: the weights are in the vector too, and the mean fold RMSE decides."""

    def __init__(self, evaluator: Evaluator, members: dict[str, Member]) -> None:
        super().__init__(evaluator, members)
        self._tried: list[np.ndarray] = []

    @property
    def space(self) -> Distributions:
        weights = {f"{name}.{WEIGHT}": (0.0, 1.0) for name in self.members}
        return as_distributions(weights) | super().space

    def out_of_fold(self) -> np.ndarray:
        return self.held_out.chosen_elsewhere(self._tried)

    def _score(self, vector: dict[str, Any], outcomes: dict[str, Outcome]) -> tuple[Blend, float]:
        raw = np.array([vector[f"{name}.{WEIGHT}"] for name in outcomes])
        blend = Blend(outcomes, raw / raw.sum() if raw.any() else np.full(len(raw), 1 / len(raw)))
        self._tried.append(blend.predictions)
        rmse = self.held_out.mean_fold_rmse(blend.predictions)
        self._offer(blend, rmse)
        return blend, rmse


class SolvedWeights(BlendSearch):
    """The fast route: weights are solved, and a member's fits from any trial can be combined."""

    def __init__(self, evaluator: Evaluator, members: dict[str, Member]) -> None:
        super().__init__(evaluator, members)
        self._pool: dict[Outcome, str] = {}

    @property
    def start(self) -> dict[str, Any]:
        return _joined({name: member.start for name, member in self.members.items()})

    def out_of_fold(self) -> np.ndarray:
        predictions, fold = np.empty(len(self.held_out.rows)), self.held_out.fold
        # With one fold, there is no other to choose on.
        for each in range(self.held_out.n_folds):
            others = (fold != each) | (self.held_out.n_folds == 1)
            predictions[fold == each] = self._combined(others).predictions[fold == each]
        return self.held_out.by_row(predictions)

    def _rival(self, name: str) -> Outcome | None:
        own = [outcome for outcome, owner in self._pool.items() if owner == name]
        return min(own, key=lambda each: self.held_out.rmse(each.predictions), default=None)

    def _score(self, vector: dict[str, Any], outcomes: dict[str, Outcome]) -> tuple[Blend, float]:
        complete = {each: name for name, each in outcomes.items() if each.state == "complete"}
        if complete.keys() - self._pool.keys():
            self._pool |= complete
            combined = self._combined(slice(None))
            self._offer(combined, self.held_out.rmse(combined.predictions))
        errors = self._errors([*outcomes.values()], slice(None))
        blend = Blend(outcomes, solve_weights(errors @ errors.T, errors.shape[1]))
        return blend, self.held_out.rmse(blend.predictions)

    def _errors(self, outcomes: list[Outcome], rows: Any) -> np.ndarray:
        return np.array([(each.predictions - self.held_out.observed)[rows] for each in outcomes])

    def _combined(self, rows: Any) -> Blend:
        """From each member's best alone, swap in whichever of its fits helps the blend most."""
        outcomes, owners = [*self._pool], np.array([*self._pool.values()])
        errors = self._errors(outcomes, rows)
        products = errors @ errors.T
        options = {name: np.flatnonzero(owners == name) for name in self.members if name in owners}
        chosen = {name: own[products.diagonal()[own].argmin()] for name, own in options.items()}

        def solved(choice: dict[str, int]) -> tuple[float, np.ndarray]:
            among = products[np.ix_([*choice.values()], [*choice.values()])]
            weights = solve_weights(among, errors.shape[1])
            return weights @ among @ weights, weights

        for name, own in options.items():
            if len(own) > 1:
                swaps = [chosen, *(chosen | {name: place} for place in own)]
                chosen = min(swaps, key=lambda choice: solved(choice)[0])
        return Blend({name: outcomes[place] for name, place in chosen.items()}, solved(chosen)[1])


def _joined(by_member: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return {f"{name}.{key}": value for name, own in by_member.items() for key, value in own.items()}
