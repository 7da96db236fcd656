"""Least squares on logarithms, with the form chosen by AIC."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from zoo.runtime.display import Shown
from zoo.runtime.errors import InputError
from zoo.sensors.allometry.equations import Equation, Values

FEWEST_TREES = 10
_TREES_FOR_A_COEFFICIENT = 4


@dataclass(frozen=True, eq=False)
class Allometry(Shown):
    """ln(y) = `coefficients` times 1 and the `terms`, with a residual standard error `rse`.

    Attributes
    ----------
    covariance
        That of the coefficients.
    diameters
        The least and the greatest that it was fitted on, in cm.
    candidates
        Each form that was tried, best first: `form, aic, rse, r2, equation`.
    """

    terms: tuple[str, ...]
    coefficients: np.ndarray
    covariance: np.ndarray = field(repr=False)
    rse: float
    n_trees: int
    diameters: tuple[float, float]
    candidates: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)

    @property
    def correction(self) -> float:
        """Baskerville's factor, which turns the median that logarithms give into a mean."""
        return float(np.exp(self.rse**2 / 2))

    @property
    def equation(self) -> str:
        """With the correction, in the form that `prepare_plots` reads."""
        slopes = "".join(
            f" {'-' if slope < 0 else '+'} {abs(slope):.8g}*{term}"
            for slope, term in zip(self.coefficients[1:], self.terms, strict=True)
        )
        return f"{self.correction:.8g}*exp({self.coefficients[0]:.8g}{slopes})"

    def predict(self, D: object, H: object = np.nan, rho: object = np.nan) -> np.ndarray:
        """The mean, for diameters in cm, heights in m and wood densities in g/cm³."""
        values = {
            name: np.asarray(each, float) for name, each in {"D": D, "H": H, "rho": rho}.items()
        }
        return self.correction * np.exp(design(self.terms, values) @ self.coefficients)


def design(terms: Sequence[str], values: Values) -> np.ndarray:
    columns = [Equation.parse(term)(values) for term in terms]
    return np.stack(np.broadcast_arrays(1.0, *columns), axis=-1)


def loadings(rows: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The error of `rows @ coefficients`, as (independent source, row)."""
    variances, directions = np.linalg.eigh(covariance)
    return (directions * variances.clip(0) ** 0.5).T @ rows.T


def fit_best(
    forms: Sequence[tuple[str, ...]], values: Values, y: np.ndarray, owner: str
) -> Allometry:
    n, logs = len(y), np.log(y)
    span = float(values["D"].min()), float(values["D"].max())
    fits, rows = [], []
    for terms in forms:
        X = design(terms, values)
        gram, k = X.T @ X, X.shape[1]
        if n < _TREES_FOR_A_COEFFICIENT * k or np.linalg.cond(gram) > 1e10:
            continue
        coefficients = np.linalg.solve(gram, X.T @ logs)
        squares = max(float(np.sum((logs - X @ coefficients) ** 2)), n * 1e-18)
        variance = squares / (n - k)
        fits.append(
            Allometry(terms, coefficients, variance * np.linalg.inv(gram), variance**0.5, n, span)
        )
        rows.append(
            {
                "form": " + ".join(terms),
                "aic": n * (np.log(2 * np.pi * squares / n) + 1) + 2 * (k + 1),
                "rse": variance**0.5,
                "r2": 1 - squares / max(n * logs.var(), squares),
                "equation": fits[-1].equation,
            }
        )
    if not fits:
        raise InputError(f"{owner} are all of one diameter, so no curve can be fitted. Add others.")
    table = pd.DataFrame(rows).sort_values("aic", kind="stable")
    return replace(fits[table.index[0]], candidates=table.reset_index(drop=True))
