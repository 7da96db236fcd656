"""What a Bayesian model tells a study and its report."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from zoo.runtime.display import Shown

POPULATION, INTERCEPT = "(population)", "(intercept)"
CREDIBLE_COLUMNS = ("credible_lower", "credible_upper")


@dataclass(frozen=True)
class Posterior(Shown):
    """A model's draws, with the most telling parameters first.

    Attributes
    ----------
    chains
        Each parameter's draws, as (chain, draw).
    summary
        For each `parameter`: `mean`, `sd`, `q5`, `q95`, `rhat`, `ess_bulk` and `ess_tail`.
    effects
        The first four of those for each `group` and `term`, in the data's own units. An intercept
        is the prediction at the features' means.
    converged
        Whether every parameter's R-hat and effective sample sizes pass.
    """

    chains: dict[str, np.ndarray]
    summary: pd.DataFrame
    effects: pd.DataFrame
    converged: bool
