"""The step `plots`: tree lists in, and a plot table out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.data.names import find_name
from zoo.data.nodata import Nodata
from zoo.data.plot_errors import TREE_COUNTS
from zoo.data.tables import Table, check_table_suffix, write_table
from zoo.runtime.errors import InputError, warn
from zoo.runtime.files import PathLike, check_output
from zoo.runtime.threads import job_limit
from zoo.sensors.allometry import columns
from zoo.sensors.allometry.areas import Nests, given_areas, nested_areas
from zoo.sensors.allometry.biomass import Stems
from zoo.sensors.allometry.columns import Reading, Role
from zoo.sensors.allometry.harvest import fit_harvest
from zoo.sensors.allometry.methods import Method
from zoo.sensors.allometry.plots import PlotIndex, without_geometry
from zoo.sensors.allometry.regression import Allometry
from zoo.sensors.allometry.species import SpeciesTable
from zoo.sensors.allometry.sums import CARBON_FRACTIONS, sum_plots, trees_that_count
from zoo.sensors.allometry.treelist import TreeList

type TableLike = PathLike | pd.DataFrame


def prepare_plots(
    inputs: TableLike | Sequence[TableLike],
    out: PathLike | None = None,
    *,
    plots: TableLike | None = None,
    species_table: TableLike | None = None,
    equation: str | Allometry | None = None,
    harvest: TableLike | None = None,
    height_equation: str | None = None,
    volume: str | None = None,
    conversion: str | Sequence[float] | None = None,
    carbon_fraction: float = 0.47,
    area: str | float | None = None,
    nests: Nests = (),
    plot: str | Sequence[str] = (),
    species: str | None = None,
    diameter: str | None = None,
    height: str | None = None,
    density: str | float | None = None,
    count: str | None = None,
    diameter_unit: str | None = None,
    height_unit: str | None = None,
    density_unit: str | None = None,
    volume_unit: str | None = None,
    biomass_unit: str | None = None,
    area_unit: str | None = None,
    tree_error: float | None = None,
    equation_error: float | None = None,
    nodata: Sequence[str | float] = (),
    jobs: int | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Each plot's aboveground biomass and carbon in Mg/ha, with their errors.

    Parameters
    ----------
    inputs
        Tables with a row for each tree.
    plots
        A table of all plots, which adds those without trees, and any areas and coordinates.
    species_table
        A row for each species or genus, with any of `equation`, `wood_density`, `carbon_fraction`,
        `tree_error`, `equation_error`, `a`, `b`, and the coefficients that equations name.
    equation, harvest
        Biomass in kg from D (cm), H (m) and rho (g/cm³): a text, the result of `fit_allometry`, or
        a table of harvested trees to fit it on. By default, that of Chave et al. (2014).
    height_equation
        For unmeasured heights, in place of a curve that is fitted on the measured ones.
    volume, conversion
        For B = aV + b: a column or an equation of volume, and (a, b) for all species.
    area, nests
        A column or a size, such as "400m2"; or a size for each least diameter in cm.
    plot, species, diameter, height, density, count
        Columns, where their names are not the usual ones. `density` may be one value for all trees.
    tree_error, equation_error
        The scatter of trees in natural logarithms, and the share by which all may be off together.

    Returns
    -------
    DataFrame
        The table that `out` gets. `attrs["notes"]` says what was read, fitted, filled and left out.
    """
    sources = [*inputs] if isinstance(inputs, list | tuple) else [inputs]
    if not sources:
        raise InputError("No tree list is given. Name at least one.")
    if out is not None:
        check_table_suffix(out)
        given = [*sources, plots, species_table, harvest]
        check_output(out, overwrite, [each for each in given if isinstance(each, str | Path)])
    _check_shares(carbon_fraction, tree_error, equation_error)
    by_volume = volume is not None or conversion is not None
    if sum([equation is not None, harvest is not None, by_volume]) > 1:
        raise InputError("--equation, --harvest and --volume exclude one another. Give one.")
    if area is not None and nests:
        raise InputError("--area and --nest both give the plots' sizes. Give one.")

    distinct = {
        id(s) if isinstance(s, pd.DataFrame) else Path(str(s)).resolve(): s for s in sources
    }
    tables = [Table.read(each) for each in distinct.values()]
    if (one_density := _as_number(density)) is not None:
        tables = [Table(t.rows.assign(**{"--density": one_density}), t.label) for t in tables]
        density = "--density"
    volume_column = volume if volume and tables[0].find(volume) else None
    named = {"species": species, "diameter": diameter, "height": height, "density": density}
    named |= {"count": count, "volume": volume_column}
    units = {"diameter": diameter_unit, "height": height_unit, "density": density_unit}
    reading = Reading(
        {f"--{role}": None if name is None else str(name) for role, name in named.items()},
        {f"--{role}": unit for role, unit in (units | {"volume": volume_unit}).items()},
        Nodata.parse(np.atleast_1d(nodata).tolist()),
    )
    if volume is None and equation is None and harvest is None:
        by_volume = by_volume or _has_only_volumes(tables[0], reading)
    roles = _roles(by_volume and volume == volume_column)
    by_species = None
    if species_table is not None:
        by_species = SpeciesTable.of(Table.read(species_table), species)
    with job_limit(jobs):
        trees = TreeList.read(tables, reading, roles)
        keys = [key.strip() for key in plot.split(",")] if isinstance(plot, str) else plot
        index = PlotIndex.of(trees, None if plots is None else Table.read(plots), keys)
        described = index.described(trees, [each.column for each in trees.measured.values()])
        notes = [f"Columns read: {trees.columns_read}."]
        if harvest is not None:
            equation = _fit_local(Table.read(harvest), trees, by_species, biomass_unit, notes)
        method = Method(
            equation,
            volume,
            _conversion(conversion),
            height_equation,
            biomass_unit,
            tree_error,
            equation_error,
        )
        if "V" in roles and trees.measured["V"].unit == columns.PER_HECTARE:
            hectares = np.ones(len(trees.counts))
        elif nests:
            hectares = nested_areas(nests, trees, area_unit)
        else:
            hectares = given_areas(area, area_unit, trees, index)
        rows, unknown = trees_that_count(trees, index, hectares, notes)
        stems = Stems(trees, rows, index.of_tree[rows], by_species)
        results = sum_plots(stems, index, hectares[rows], method, by_volume, carbon_fraction)
    results.loc[unknown, results.columns.drop(list(TREE_COUNTS))] = np.nan

    table = _joined(described, results)
    table.attrs = {"notes": notes + stems.notes}
    if out is not None:
        plain = Path(out).suffix.lower() == ".csv"
        write_table(without_geometry(table) if plain else table, out, overwrite)
    return table


def _check_shares(carbon: float, tree_error: float | None, equation_error: float | None) -> None:
    if not CARBON_FRACTIONS[0] <= carbon <= CARBON_FRACTIONS[1]:
        raise InputError(f"--carbon-fraction cannot be {carbon:g}. Give a share such as 0.47.")
    for option, value in {"--tree-error": tree_error, "--equation-error": equation_error}.items():
        if value is not None and not 0 <= value <= 1:
            raise InputError(f"{option} cannot be {value:g}. Give 0 to 1, as 0.1 for 10%.")


def _as_number(text: str | float | None) -> float | None:
    try:
        return float(str(text).replace(",", "."))
    except ValueError:
        return None


def _conversion(given: str | Sequence[float] | None) -> tuple[float, float] | None:
    if given is None:
        return None
    match [_as_number(each) for each in (given.split(",") if isinstance(given, str) else given)]:
        case [float(a), float(b)] if 0 < a < 5 and np.isfinite(b):
            return a, b
    raise InputError(f"--conversion cannot be {given!r}. Give a in Mg/m³ and b in Mg/ha: 0.5,20.")


def _has_only_volumes(table: Table, reading: Reading) -> bool:
    return not reading.column(table, columns.DIAMETER) and bool(
        reading.column(table, columns.VOLUME)
    )


def _roles(has_volumes: bool) -> dict[str, Role]:
    """What to read. The first is what makes a row a tree."""
    if has_volumes:
        return {"V": columns.VOLUME, "D": columns.DIAMETER}
    return {"D": columns.DIAMETER, "H": columns.HEIGHT, "rho": columns.DENSITY}


def _fit_local(
    table: Table,
    trees: TreeList,
    by_species: SpeciesTable | None,
    biomass_unit: str | None,
    notes: list[str],
) -> Allometry:
    """The options for the tree lists hold here too, where this table does not speak for itself."""
    reading = trees.reading.for_other(table)
    reading = replace(reading, units={**reading.units, columns.BIOMASS.option: biomass_unit})
    usable = {name for name, each in trees.measured.items() if (each.values > 0).any()}
    if by_species and columns.DENSITY.find(by_species.table):
        usable.add("rho")
    fit = fit_harvest(table, reading, usable)
    tried = "; ".join(f"{row.form} {row.aic:.1f}" for row in fit.candidates.itertuples())
    notes.append(
        f"Fitted on {fit.n_trees:,} harvested trees, with an RSE of {fit.rse:.3f} and "
        f"Baskerville's factor {fit.correction:.3f}. AIC: {tried}."
    )
    return fit


def _joined(described: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    taken = {name: f"{name}_given" for name in described if find_name(name, results.columns)}
    for old, new in taken.items():
        warn(f"The input has a column {old!r} already. It is kept as {new!r}.")
    return described.rename(columns=taken).join(results)
