"""The Bayesian hierarchical model."""

from collections.abc import Iterator
from dataclasses import fields
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from zoo.data.schema import GROUP, Schema, as_classes, class_codes
from zoo.models.base import FrameRegressor
from zoo.models.encoding import Encoder
from zoo.models.posterior import CREDIBLE_COLUMNS, Posterior
from zoo.models.stored import require, require_array
from zoo.runtime.errors import InputError, listing, warn
from zoo.tuning.selectors import significant_features, significant_in_any_group
from zoo.uncertainty.conformal import check_level
from zoo_plugins.bhm.convergence import LEAST_ESS, MOST_RHAT, failing
from zoo_plugins.bhm.naming import NamedDraws
from zoo_plugins.bhm.problem import Layout, Priors, Problem
from zoo_plugins.bhm.selection import Names, named, repeats_groups
from zoo_plugins.bhm.shifts import mean_errors, shares

_WARMUP = {"gibbs": 200, "nuts": 1000}
_CHOICES: dict[str, list] = {"sampler": [*_WARMUP], "selection": [None, "shrink", "stepwise"]}
_NO_GROUP = "(no group)"
_MOST_VALUES, _ROWS_AT_A_TIME = 2**28, 32_768


class BHMRegressor(FrameRegressor):
    """A Bayesian hierarchical model: partly pooled groups, and Student-t errors.

    It reads the groups from `_group`. Without that column there is one group.

    Parameters
    ----------
    fixed, varying
        Names or globs of the features with one slope for all groups, and with a slope for each. If
        either is given, only those named are used, and `selection` does not choose.
    selection
        "shrink" keeps every feature as a fixed effect, and learns how small those are. "stepwise"
        is the paper's: a stepwise regression on all plots chooses the fixed effects, and one in
        each group the varying ones. By default "shrink", unless features are named.
    prior_intercept, prior_fixed, prior_slope
        The SDs of the normal priors of the mean intercept, the fixed effects and the mean slopes.
    prior_intercept_spread, prior_slope_spread, prior_error
        Those of the half-normal priors of the groups' spreads and of each group's error scale.
    prior_nu
        The mean of the exponential prior of the degrees of freedom beyond 2.
    shift
        Whether to predict the mean plot. If not, as in the paper, it predicts the typical one.
    sampler
        "gibbs", or "nuts" for PyMC.
    chains, draws, warmup
        `draws` are kept from each chain. The warm-up is by default 200, or 1,000 for NUTS.
    doublings
        How often the chains may double in length, until R-hat and ESS pass. None checks nothing.

    Attributes
    ----------
    fixed_, varying_, groups_
        The features of each kind, and the groups' labels.
    converged_
        Whether R-hat is at most 1.01, and bulk and tail ESS at least 400, for every parameter.
    """

    fixed_: list[str]
    varying_: list[str]
    shrinks_: bool

    def __init__(
        self,
        *,
        fixed: Names = None,
        varying: Names = None,
        selection: str | None = None,
        prior_intercept: float = 0.5,
        prior_fixed: float = 0.4,
        prior_slope: float = 0.4,
        prior_intercept_spread: float = 0.5,
        prior_slope_spread: float = 0.6,
        prior_error: float = 0.6,
        prior_nu: float = 1.5,
        shift: bool = True,
        sampler: str = "gibbs",
        chains: int = 4,
        draws: int = 1000,
        warmup: int | None = None,
        doublings: int | None = 5,
        random_state: int | None = 0,
    ) -> None:
        self.fixed = fixed
        self.varying = varying
        self.selection = selection
        self.prior_intercept = prior_intercept
        self.prior_fixed = prior_fixed
        self.prior_slope = prior_slope
        self.prior_intercept_spread = prior_intercept_spread
        self.prior_slope_spread = prior_slope_spread
        self.prior_error = prior_error
        self.prior_nu = prior_nu
        self.shift = shift
        self.sampler = sampler
        self.chains = chains
        self.draws = draws
        self.warmup = warmup
        self.doublings = doublings
        self.random_state = random_state

    @property
    def reserved_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return (GROUP,) if getattr(self, "uses_groups_", True) else ()

    def predict_interval(self, X: Any, level: float = 0.9) -> pd.DataFrame:
        """The posterior predictive interval, for a new plot: `prediction`, `lower` and `upper`."""
        return self._interval(X, level, True, ("prediction", "lower", "upper"))

    def predict_credible(self, X: Any, level: float = 0.9) -> pd.DataFrame:
        """The mean's credible interval: `prediction`, `credible_lower` and `credible_upper`."""
        return self._interval(X, level, False, ("prediction", *CREDIBLE_COLUMNS))

    def predict_draws(self, X: Any, count: int) -> np.ndarray:
        """The mean under each of up to so many draws, as (draw, row)."""
        frame = self._bind(X)
        total = self.draws_[..., 0].size
        chosen = np.linspace(0, total - 1, min(count, total)).astype(int)
        values = np.empty((len(chosen), len(frame)), np.float32)
        for group, rows, W in self._by_group(frame):
            values[:, rows] = self._group(group).coefficients[chosen] @ W.T
        return values * self.y_sd_ + self.y_mean_

    def posterior(self) -> Posterior:
        """The draws by parameter, their summary, and the groups' effects in the data's units."""
        return self._named_draws.posterior(self.y_mean_, self.y_sd_, self.sds_)

    def to_inference_data(self) -> Any:
        """The draws as ArviZ takes them, an `xarray.DataTree`, on the standardised scale."""
        return self._named_draws.inference_data()

    def refitted(self, X: pd.DataFrame, y: np.ndarray) -> BHMRegressor:
        """Only its means are used, and those need far fewer draws."""
        kept: dict[str, Any] = {"fixed": self.fixed_, "varying": self.varying_}
        kept["selection"] = "shrink" if self.shrinks_ else None
        brief = {"sampler": "gibbs", "chains": 1, "draws": min(self.draws, 500), "doublings": None}
        return clone(self).set_params(**kept, **brief).fit(X, y)

    def problem(self, X: Any, y: Any) -> Problem:
        """What the sampler gets for these plots, with the features and scaling of the last fit."""
        frame = self._bind(X)
        priors = Priors(*(getattr(self, f"prior_{each.name}") for each in fields(Priors)))
        scaled = (np.asarray(y, float) - self.y_mean_) / self.y_sd_
        groups = self._codes(frame)
        return Problem(self._design(frame), scaled, groups, self._layout, priors, self.shrinks_)

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        layout = self._layout
        width = layout.n_columns + (layout.n_groups + 1) * (layout.n_varying + 1) + 1
        require_array("draws_", self.draws_, None, None, width)
        require_array("group_sizes_", self.group_sizes_, layout.n_groups, kinds="iu")
        parts = self._parts
        require((parts["nu"] > 0).all() and (parts["sigma"] >= 0).all(), "a draw is impossible")

    def _fit(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        self._check_settings()
        self.__dict__.pop("_posteriors", None)
        self.uses_groups_ = GROUP in frame and bool(frame[GROUP].notna().any())
        self.groups_ = [_NO_GROUP]
        if self.uses_groups_:
            labels = as_classes(frame[GROUP]).remove_unused_categories()
            self.groups_ = [*labels.categories, *self.groups_ * bool(labels.isna().any())]
        self._choose_features(frame, y)
        used = Schema.learn(frame[[*self.varying_, *self.fixed_]])
        self.encoder_ = Encoder.learn(used, frame)
        sources = self.encoder_.sources
        matrix = self.encoder_.matrix(frame, np.float64)[:, : len(sources)]
        # A constant column says nothing, and its prior would only blur new rows.
        varies = np.flatnonzero(np.ptp(matrix, axis=0) > 0)
        by_group = np.isin(np.array(sources, object)[varies], self.varying_)
        self.columns_ = np.r_[varies[by_group], varies[~by_group]]
        self.n_varying_ = 1 + int(by_group.sum())
        self.shrinks_ = self.shrinks_ and not by_group.all()
        matrix = matrix[:, self.columns_]
        self.means_ = matrix.mean(axis=0)
        self.sds_ = np.where(self.columns_ < len(used.numeric), matrix.std(axis=0), 1)
        self.y_mean_, self.y_sd_ = float(y.mean()), float(y.std()) or 1.0
        problem, random = self.problem(frame, y), np.random.default_rng(self.random_state)
        self._sample(problem, random)
        self._summarise(problem, random)

    def _check_settings(self) -> None:
        for name, known in _CHOICES.items():
            if getattr(self, name) not in known:
                choices = listing(filter(None, known))
                raise InputError(
                    f"{name} cannot be {getattr(self, name)!r}. Choose from {choices}."
                )
        for name, least in [("chains", 1), ("draws", 20), ("warmup", 0), ("doublings", 0)]:
            value = getattr(self, name)
            optional = value is None and not least
            if not (optional or (isinstance(value, Integral) and int(value) >= least)):
                raise InputError(f"{name} cannot be {value!r}. Give a whole number from {least}.")

    def _choose_features(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        features = list(self.schema_.features)
        self.shrinks_ = self.selection == "shrink"
        # The groups as a feature would take away what the model is there to pool.
        groups = self._codes(frame)
        twins = [name for name in features if repeats_groups(frame[name], groups)]
        if self.fixed is not None or self.varying is not None:
            varying = [n for n in named(self.varying, features, "varying") if n not in twins]
            fixed = [n for n in named(self.fixed, features, "fixed") if n not in twins]
        else:
            features = [name for name in features if name not in twins]
            fixed, varying, self.shrinks_ = features, [], self.selection != "stepwise"
            if self.selection == "stepwise":
                fixed = significant_features(frame, y, features)
                varying = significant_in_any_group(frame, y, groups, features)
        self.fixed_, self.varying_ = [name for name in fixed if name not in varying], varying

    def _sample(self, problem: Problem, random: np.random.Generator) -> None:
        layout = problem.layout
        size = layout.n_columns + (layout.n_groups + 1) * (layout.n_varying + 1)
        if size * self.chains * self.draws > _MOST_VALUES:
            raise InputError(
                f"{layout.n_groups:,} groups with {layout.n_varying} coefficients each have too "
                "many draws to keep. Merge groups, or ask for fewer draws or varying features."
            )
        warmup = _WARMUP[self.sampler] if self.warmup is None else self.warmup
        chains: Any
        if self.sampler == "nuts":
            from zoo_plugins.bhm import nuts

            chains = nuts.Chains(problem, self.chains, random, warmup)
        else:
            from zoo_plugins.bhm import gibbs

            chains = gibbs.Chains(problem, self.chains, random)
            chains.draw(1, max(1, warmup))
        self.draws_, self.converged_ = chains.draw(self.draws).astype(np.float32), None
        for doubling in range(0 if self.doublings is None else self.doublings + 1):
            if doubling:  # as long again, and half as dense
                kept = self.draws_[:, 1::2]
                more = chains.draw(self.draws - kept.shape[1], 2**doubling)
                self.draws_ = np.concatenate([kept, more], axis=1, dtype=np.float32)
            table = self._named_draws.convergence()
            self.converged_ = not failing(table).any()
            if self.converged_:
                break
        if self.converged_ is False:
            warn(
                f"The sampler of `bhm` did not converge: {listing(table.index[failing(table)], 3)} "
                f"had an R-hat above {MOST_RHAT} or an ESS below {LEAST_ESS}. Do not report its "
                "posterior. Raise `draws`, or let fewer features vary."
            )
        if divergences := getattr(chains, "divergences", 0):
            warn(f"NUTS had {divergences} divergent transitions. Compare it with sampler='gibbs'.")

    def _summarise(self, problem: Problem, random: np.random.Generator) -> None:
        """Each group's mean coefficients, and last those of a new group."""
        layout, parts = problem.layout, self._parts
        self.group_sizes_ = np.bincount(problem.groups)
        self.shifts_ = np.zeros(len(parts["nu"]))
        if self.shift:
            self.shifts_ = mean_errors(problem, parts, random)
        self.coefficients_ = np.tile(parts["theta"].mean(0, float), (layout.n_groups + 1, 1))
        self.coefficients_[:-1, : layout.n_varying] += parts["u"].mean(0, float)
        self.coefficients_[:, 0] += self.shifts_.mean() * shares(parts, self.group_sizes_)

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        values = np.empty(len(frame))
        for group, rows, W in self._by_group(frame):
            values[rows] = self._mean(W, group)
        return values

    def _mean(self, W: np.ndarray, group: int) -> np.ndarray:
        return np.einsum("ij,j->i", W, self.coefficients_[group]) * self.y_sd_ + self.y_mean_

    def _interval(self, X: Any, level: float, predictive: bool, names: tuple) -> pd.DataFrame:
        check_level(level)
        frame = self._bind(X)
        values = np.empty((3, len(frame)))
        for group, rows, W in self._by_group(frame):
            mean = self._mean(W, group)
            half = self.y_sd_ * self._group(group).half_widths(W, level, predictive)
            values[:, rows] = mean, mean - half, mean + half
        return pd.DataFrame(values.T, frame.index, names)

    def _by_group(self, frame: pd.DataFrame) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each group, or -1 for all that training never saw, with its rows and their design."""
        codes = self._codes(frame)
        for start in range(0, len(frame), _ROWS_AT_A_TIME):
            part = slice(start, start + _ROWS_AT_A_TIME)
            W = self._design(frame.iloc[part])
            for group, rows in pd.Series(codes[part]).groupby(codes[part]).indices.items():
                yield group, start + rows, W[rows]

    def _codes(self, frame: pd.DataFrame) -> np.ndarray:
        if not self.uses_groups_:
            return np.zeros(len(frame), int)
        if GROUP not in frame:
            return np.full(len(frame), -1)
        codes = class_codes(frame[GROUP], self.groups_)
        if self.groups_[-1] == _NO_GROUP:
            codes[codes == -1] = len(self.groups_) - 1
        return np.maximum(codes, -1)

    def _design(self, frame: pd.DataFrame) -> np.ndarray:
        W = np.ones((len(frame), 1 + len(self.columns_)))
        matrix = self.encoder_.matrix(frame, np.float64)[:, self.columns_]
        W[:, 1:] = (matrix - self.means_) / self.sds_
        return W

    def _group(self, group: int) -> Any:
        from zoo_plugins.bhm.predictive import GroupPosterior

        posteriors = self.__dict__.setdefault("_posteriors", {})
        if group not in posteriors:
            parts, sizes = self._parts, self.group_sizes_
            if "shares" not in posteriors:
                posteriors["shares"] = shares(parts, sizes)
            shifts = self.shifts_ * posteriors["shares"][group]
            posteriors[group] = GroupPosterior.of(parts, group, sizes, shifts)
        return posteriors[group]

    @property
    def _parts(self) -> dict[str, np.ndarray]:
        return self._layout.split(self.draws_.reshape(-1, self.draws_.shape[-1]))

    @property
    def _layout(self) -> Layout:
        return Layout(1 + len(self.columns_), self.n_varying_, len(self.groups_))

    @property
    def _named_draws(self) -> NamedDraws:
        check_is_fitted(self)
        columns = [self.encoder_.names[place] for place in self.columns_]
        return NamedDraws(self._layout.split(self.draws_), columns, self.groups_, self.shrinks_)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k != "_posteriors"}
