"""The two ways from trees to Mg/ha: an equation for each tree, or B = aV + b for each plot."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from zoo.runtime.errors import InputError, warn
from zoo.sensors.allometry import plausible
from zoo.sensors.allometry.biomass import CHAVE_EQUATION, Stems, assign_equations, evaluate
from zoo.sensors.allometry.columns import BIOMASS, PER_HECTARE
from zoo.sensors.allometry.errors import Errors
from zoo.sensors.allometry.regression import Allometry, design, loadings

# The scatter of single trees around Chave's equation, in natural logarithms.
TREE_ERROR = 0.357
# How far an equation from elsewhere may be off for a whole forest. An allowance, not a measurement.
EQUATION_ERROR = 0.1
_MOST_BEYOND = 0.1


@dataclass(frozen=True)
class Method:
    """The options of `prepare_plots` that say how biomass is found."""

    equation: str | Allometry | None
    volume: str | None
    conversion: tuple[float, float] | None
    height_equation: str | None
    biomass_unit: str | None
    tree_error: float | None
    equation_error: float | None

    @property
    def published_error(self) -> float:
        return EQUATION_ERROR if self.equation_error is None else self.equation_error


@dataclass(frozen=True)
class Shares:
    """What each tree adds to its plot's Mg/ha. `carbon_of` is the tree whose fraction it takes."""

    amounts: np.ndarray
    errors: Errors
    carbon_of: np.ndarray | slice


def from_equations(stems: Stems, per_hectare: np.ndarray, method: Method) -> Shares:
    local = method.equation if isinstance(method.equation, Allometry) else None
    fallback = (
        method.equation.equation if isinstance(method.equation, Allometry) else method.equation
    )
    equations = assign_equations(stems, fallback)
    used = {name for equation in equations for name in equation.names}
    if stems.species and {"a", "b"} <= {n.lower() for n in set(stems.coefficients) - used}:
        raise InputError(
            f"{stems.species.table.label} has the columns a and b, but nothing uses them. Give "
            "--volume for B = aV + b, or an --equation such as a*D^b."
        )
    kilograms, errors = evaluate(stems, equations, method.height_equation, method.published_error)
    is_local = np.zeros(len(stems.rows), bool)
    for equation, members in equations.items():
        is_local[members] = local is not None and equation.text == fallback
        if equation.text == CHAVE_EQUATION or is_local[members[0]]:
            continue
        if unit := BIOMASS.checked_unit(method.biomass_unit):
            kilograms[members] *= BIOMASS.units[unit]
        else:
            owner = f"The equation {equation.text!r}"
            plausible.check_masses(owner, kilograms[members], stems.values("D")[members])
    stems.notes.insert(0, _equations_in_words([each.text for each in equations], "Biomass in kg"))

    scatter = _scatter(stems, method, TREE_ERROR)
    offset = _offset(stems, method)
    if local and is_local.any():
        scatter[is_local] = local.rse if method.tree_error is None else method.tree_error
        offset[is_local] = method.equation_error or 0
        errors.common += [(sd, None) for sd in _fitting_errors(stems, local, is_local)]
        _warn_beyond(local, stems.values("D")[is_local], (kilograms * per_hectare)[is_local])
    errors.scatter(scatter)
    errors.common.append((offset, None))
    return Shares(kilograms * per_hectare / 1000, errors, slice(None))


def _fitting_errors(stems: Stems, local: Allometry, is_local: np.ndarray) -> list[np.ndarray]:
    rows = design(local.terms, stems.inputs)
    rows[~is_local] = 0
    # Baskerville's factor is estimated too.
    of_correction = local.rse**2 / np.sqrt(2 * (local.n_trees - len(local.coefficients)))
    return [*loadings(rows, local.covariance), of_correction * is_local]


def _warn_beyond(local: Allometry, D: np.ndarray, amounts: np.ndarray) -> None:
    low, high = local.diameters
    if (share := amounts[(low > D) | (high < D)].sum() / amounts.sum()) > _MOST_BEYOND:
        warn(
            f"{share:.0%} of the biomass is in trees outside the harvested {low:.3g} to {high:.3g} "
            "cm, where the local equation is untested. Allow for that with --equation-error."
        )


def from_volume(stems: Stems, per_hectare: np.ndarray, method: Method) -> Shares:
    measured, scatter = stems.trees.measured.get("V"), TREE_ERROR
    if measured is None:
        equations = {stems.parse(str(method.volume)): np.arange(len(stems.rows))}
        volumes, errors = evaluate(stems, equations, method.height_equation, method.published_error)
        if (median := plausible.typical(volumes)) > plausible.LARGEST_USUAL_VOLUME:
            raise InputError(
                f"--volume gives {median:.3g} m³ for the median tree. It takes D in cm and H in m, "
                "and must give m³: divide it by 1000 if it gives dm³."
            )
        stems.notes.insert(
            0, _equations_in_words([each.text for each in equations], "Volume in m³")
        )
    else:
        volumes, errors = stems.values("V"), Errors()
        if measured.unit == PER_HECTARE:  # how stands scatter around the line is not known
            scatter = np.nan
    volumes = volumes * per_hectare

    dominant = _dominant_trees(stems, volumes)
    a, b = (
        stems.by_species(name, default)[dominant]
        for name, default in zip("ab", method.conversion or (np.nan, np.nan), strict=True)
    )
    if (gaps := np.isnan(a + b)).any():
        raise InputError(
            f"B = aV + b needs a and b for {stems.taxa.named(dominant[gaps])}. Give them as "
            "columns of --species-table, or as --conversion A,B for all species."
        )
    of_plot = np.bincount(stems.plot, volumes)[stems.plot]
    ratio = a + np.divide(b, of_plot, np.zeros(len(b)), where=of_plot > 0)
    if below := len(np.unique(stems.plot[ratio < 0])):
        warn(
            f"aV + b is below 0 in {below:,} plots, which get 0. Their volume is out of its range."
        )
    stems.notes.insert(0, "Biomass is aV + b, with the a and b of each plot's dominant species.")

    # An error of volume passes through a alone, since b does not depend on it.
    errors.scatter(_scatter(stems, method, scatter))
    of_biomass = Errors(common=[(_offset(stems, method), None)])
    of_biomass.add(errors, np.divide(a, ratio, np.zeros(len(a)), where=ratio > 0))
    return Shares(volumes * ratio.clip(0), of_biomass, dominant)


def _dominant_trees(stems: Stems, volumes: np.ndarray) -> np.ndarray:
    """For each tree, one of the species that has the most volume in its plot."""
    names = pd.factorize(np.array(stems.taxa.written, object), sort=True)[0][stems.taxa.codes]
    totals = pd.Series(volumes).groupby([stems.plot, names]).transform("sum").to_numpy()
    order = np.lexsort((-names, totals))  # a tie goes to the first name, in any order of rows
    leader = np.zeros(stems.plot.max() + 1, int)
    np.maximum.at(leader, stems.plot[order], np.arange(len(order)))
    return order[leader[stems.plot]]


def _scatter(stems: Stems, method: Method, default: float) -> np.ndarray:
    return _error_column(
        stems, "tree_error", default if method.tree_error is None else method.tree_error
    )


def _offset(stems: Stems, method: Method) -> np.ndarray:
    return _error_column(stems, "equation_error", method.published_error)


def _error_column(stems: Stems, name: str, default: float) -> np.ndarray:
    values = stems.by_species(name, default)
    if stems.species and ((values < 0) | (values > 1)).any():
        raise InputError(f"{stems.species.table.label}: give {name} from 0 to 1, as 0.1 for 10%.")
    return values


def _equations_in_words(texts: list[str], result: str) -> str:
    if len(texts) > 1:
        return f"{result}: {len(texts):,} equations, by species."
    source = " (Chave et al. 2014, for tropical trees)" * (texts == [CHAVE_EQUATION])
    return f"{result}: {texts[0]}{source}."
