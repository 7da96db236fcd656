"""A local allometry, from trees that were felled and weighed."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from zoo.data.nodata import Nodata
from zoo.data.tables import Table
from zoo.runtime.errors import InputError, warn
from zoo.runtime.files import PathLike
from zoo.sensors.allometry import plausible
from zoo.sensors.allometry.columns import BIOMASS, DENSITY, DIAMETER, HEIGHT, Reading
from zoo.sensors.allometry.equations import Equation
from zoo.sensors.allometry.regression import FEWEST_TREES, Allometry, fit_best

FORMS = [
    ("ln(D)",),
    ("ln(D)", "ln(D)^2"),
    ("ln(D^2*H)",),
    ("ln(D)", "ln(H)"),
    ("ln(D)", "ln(rho)"),
    ("ln(rho*D^2*H)",),
    ("ln(D^2*H)", "ln(rho)"),
    ("ln(D)", "ln(H)", "ln(rho)"),
]
_LEAST_FILLED = 0.8


def fit_allometry(
    harvest: PathLike | pd.DataFrame,
    *,
    biomass: str | None = None,
    diameter: str | None = None,
    height: str | None = None,
    density: str | None = None,
    biomass_unit: str | None = None,
    diameter_unit: str | None = None,
    height_unit: str | None = None,
    density_unit: str | None = None,
    nodata: Sequence[str | float] = (),
) -> Allometry:
    """Fit log-log equations to harvested trees, and keep the one with the lowest AIC.

    Parameters
    ----------
    harvest
        A table with each tree's dry biomass and diameter, and perhaps its height and wood density.
    biomass, diameter, height, density
        Their columns, where the names are not the usual ones.
    biomass_unit, diameter_unit, height_unit, density_unit
        By default those in the headers, or else kg, cm, m and g/cm3.

    Returns
    -------
    Allometry
        For kg, with Baskerville's correction. `prepare_plots` takes it as `equation`.
    """
    options = [role.option for role in (BIOMASS, DIAMETER, HEIGHT, DENSITY)]
    columns = dict(zip(options, (biomass, diameter, height, density), strict=True))
    units = dict(
        zip(options, (biomass_unit, diameter_unit, height_unit, density_unit), strict=True)
    )
    return fit_harvest(
        Table.read(harvest), Reading(columns, units, Nodata.parse(np.atleast_1d(nodata).tolist()))
    )


def fit_harvest(
    table: Table, reading: Reading, usable: Collection[str] = ("H", "rho")
) -> Allometry:
    mass, diameter = reading.measure(table, BIOMASS), reading.measure(table, DIAMETER)
    if mass is None or diameter is None:
        raise (DIAMETER if mass else BIOMASS).missing(table)
    height, density = reading.measure(table, HEIGHT), reading.measure(table, DENSITY)
    plausible.check_sizes(table, diameter, height)
    if density:
        plausible.check_densities(table, density)
    if not mass.confirmed:
        plausible.check_masses(f"{table.label}: {mass.column!r}", mass.values, diameter.values)

    values = {"D": diameter.values}
    for name, measured in {"H": height, "rho": density}.items():
        if measured is None or name not in usable:
            continue
        if (share := np.mean(measured.values > 0)) >= _LEAST_FILLED:
            values[name] = measured.values
        else:
            warn(f"{table.label}: only {share:.0%} have {measured.column!r}, so no form uses it.")
    # AIC compares only fits to the same trees.
    complete = np.all([each > 0 for each in (mass.values, *values.values())], axis=0)
    if complete.sum() < FEWEST_TREES:
        raise InputError(
            f"{table.label} has {complete.sum()} complete trees, and a fit needs {FEWEST_TREES}. "
            "Add trees, or use a published --equation."
        )
    if not complete.all():
        warn(f"{table.label}: {(~complete).sum()} trees with a gap or a 0 are left out of the fit.")
    forms = [form for form in FORMS if Equation.parse("+".join(form)).names <= values.keys()]
    values = {name: each[complete] for name, each in values.items()}
    return fit_best(forms, values, mass.values[complete], f"The trees of {table.label}")
