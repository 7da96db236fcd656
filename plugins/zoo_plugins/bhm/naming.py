"""The draws under the paper's names, for tables, figures and ArviZ."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from zoo.models.posterior import INTERCEPT, POPULATION, Posterior
from zoo_plugins.bhm.convergence import convergence, failing


@dataclass(frozen=True, eq=False)
class NamedDraws:
    """`parts` are a `Layout`'s, by chain and draw. `columns` are W's, after the ones."""

    parts: dict[str, np.ndarray]
    columns: list[str]
    groups: list[str]
    shrinks: bool

    @property
    def variables(self) -> dict[str, tuple[np.ndarray, dict[str, list[str]]]]:
        """Each variable's draws, and the labels along its own dimensions."""
        theta, u, tau = (self.parts[name] for name in ("theta", "u", "tau"))
        q, group = tau.shape[-1], {"group": self.groups}
        varying, fixed = {"varying": self.columns[: q - 1]}, {"fixed": self.columns[q - 1 :]}
        variables = {
            "alpha0": (theta[..., 0], {}),
            "nu": (self.parts["nu"], {}),
            "sigma_alpha": (tau[..., 0], {}),
            **({"sigma_beta": (self.parts["scale"], {})} if self.shrinks else {}),
            "beta": (theta[..., q:], fixed),
            "b0": (theta[..., 1:q], varying),
            "sigma_b": (tau[..., 1:], varying),
            "sigma": (self.parts["sigma"], group),
            "alpha": (theta[..., :1] + u[..., 0], group),
            "b": (theta[..., None, 1:q] + u[..., 1:], group | varying),
        }
        return {name: each for name, each in variables.items() if each[0].size}

    def flat(self) -> tuple[list[str], np.ndarray]:
        """Names like `b[conifer, ndvi]`, and draws as (chain, draw, parameter)."""
        variables = self.variables
        names = [
            f"{name}[{', '.join(labels)}]" if labels else name
            for name, (_, dims) in variables.items()
            for labels in product(*dims.values())
        ]
        draws = [values.reshape(*values.shape[:2], -1) for values, _ in variables.values()]
        return names, np.concatenate(draws, axis=-1)

    def convergence(self) -> pd.DataFrame:
        names, draws = self.flat()
        return convergence(draws).set_axis(names)

    def posterior(self, y_mean: float, y_sd: float, column_sds: np.ndarray) -> Posterior:
        names, draws = self.flat()
        summary = _described(draws).assign(**convergence(draws))
        summary.insert(0, "parameter", names)

        theta, u = self.parts["theta"], self.parts["u"]
        terms, q = [INTERCEPT, *self.columns], u.shape[-1]
        units, offsets = y_sd / np.r_[1, column_sds], np.r_[y_mean, np.zeros(len(column_sds))]
        own = (theta[..., None, :q] + u) * units[:q] + offsets[:q]
        effects = pd.concat(
            [_described(theta * units + offsets), _described(own)], ignore_index=True
        )
        labels = [*product([POPULATION], terms), *product(self.groups, terms[:q])]
        effects = pd.DataFrame(labels, columns=["group", "term"]).join(effects)
        chains = dict(zip(names, np.moveaxis(draws, -1, 0), strict=True))
        return Posterior(chains, summary, effects, not failing(summary).any())

    def inference_data(self) -> Any:
        import xarray

        chains, draws = self.parts["nu"].shape
        leading = {"chain": np.arange(chains), "draw": np.arange(draws)}
        arrays = {
            name: xarray.DataArray(values.astype(float), leading | dims, [*leading, *dims])
            for name, (values, dims) in self.variables.items()
        }
        return xarray.DataTree.from_dict({"posterior": xarray.Dataset(arrays)})


def _described(draws: np.ndarray) -> pd.DataFrame:
    values = draws.reshape(draws.shape[0] * draws.shape[1], -1).astype(float)
    low, high = np.quantile(values, [0.05, 0.95], axis=0)
    return pd.DataFrame(
        {"mean": values.mean(0), "sd": values.std(0, ddof=1), "q5": low, "q95": high}
    )
