"""A model as a search sees it: where its settings may go, and where they start."""

from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import clone

from zoo.models.abilities import is_searchable, scores_stages
from zoo.models.adapter import Adapted
from zoo.models.base import FrameRegressor
from zoo.models.spaces import Distributions, Space, as_distributions, holds
from zoo.runtime.errors import InputError, choices

TREES = "n_estimators"
# Each is about an eighth more than the last, and errors hardly move within that.
MOST_STAGES = 32


@dataclass(frozen=True, eq=False)
class Member:
    """An unfitted model and its search space.

    Attributes
    ----------
    counts
        The numbers of trees that each fit is scored at. They are then no part of `space`.
    start
        The model's own settings, where they lie in the space.
    most_plots
        Each fit trains on a sample of at most so many. Its errors on the folds are then like
        those of the last fit, and every plot is still tested.
    """

    model: FrameRegressor
    space: Distributions
    counts: tuple[int, ...]
    start: dict[str, Any]
    most_plots: int | None = None

    @classmethod
    def of(
        cls, model: FrameRegressor, space: Space | None, n_plots: int, shortcuts: bool = True
    ) -> Member:
        """Without a `space` it is the model's own, less the settings that the user has fixed."""
        own = _unwrapped(model)
        current, parameters = own.get_params(), signature(type(own)).parameters
        if space is None:
            offered = own.search_space(n_plots) if is_searchable(own) else {}
            defaults = {name: p.default for name, p in parameters.items()}
            space = {k: v for k, v in offered.items() if current.get(k) == defaults.get(k)}
            space = {k: v for k, v in space.items() if k not in (current.get("params") or ())}
        # CatBoost lists only what was set, and LightGBM takes any keyword.
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        for name in space:
            if not (takes_any or name in current or name.partition("__")[0] in parameters):
                raise InputError(
                    f"{type(own).__name__} has no setting {name!r}. {choices(name, current)}"
                )
        distributions, counts = as_distributions(space), ()
        if shortcuts and TREES in distributions and scores_stages(model):
            counts = _stage_counts(distributions.pop(TREES))
        if hasattr(own, "settings_for"):
            current |= own.settings_for(n_plots)
        start = {k: current[k] for k, v in distributions.items() if holds(v, current.get(k, ()))}
        return cls(model, distributions, counts, start)

    def with_settings(self, settings: dict[str, Any]) -> FrameRegressor:
        model = clone(self.model)
        _unwrapped(model).set_params(**settings)
        return model


def _unwrapped(model: FrameRegressor) -> Any:
    return model.estimator if isinstance(model, Adapted) else model


def _stage_counts(distribution: Any) -> Any:
    if hasattr(distribution, "choices"):
        return tuple(sorted(distribution.choices))
    low, high, step = distribution.low, distribution.high, distribution.step or 1
    steps = np.arange((high - low) // step + 1)
    if len(steps) > MOST_STAGES:
        steps = np.unique(np.rint((np.geomspace(max(low, 1), high, MOST_STAGES) - low) / step))
    return tuple(int(low + step * each) for each in steps)
