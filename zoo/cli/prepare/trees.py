"""`zoo prepare plots`: from tree lists to a plot table."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo.cli.options import with_options
from zoo.cli.prepare.group import TableOut, prepare

_BIOMASS, _PLOTS, _COLUMNS, _UNITS, _ERRORS = "Biomass", "Plots", "Columns", "Units", "Errors"


def _option(panel: str, metavar: str, text: str, *flags: str) -> Any:
    return Option(*flags, help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


@prepare.command("plots")
@with_options("nodata", "jobs", "overwrite")
def plots_from_trees(
    inputs: Annotated[list[Path], Argument(help="Tables of trees.", metavar="INPUT...")],
    out: TableOut,
    equation: Annotated[
        str | None, _option(_BIOMASS, "TEXT", "kg from D, H and rho; by default chave2014.")
    ] = None,
    species_table: Annotated[
        Path | None, _option(_BIOMASS, "FILE", "Equations, densities and carbon by species.")
    ] = None,
    harvest: Annotated[
        Path | None, _option(_BIOMASS, "FILE", "Weighed trees, to fit an equation on.")
    ] = None,
    height_equation: Annotated[
        str | None, _option(_BIOMASS, "TEXT", "For unmeasured heights; by default fitted.")
    ] = None,
    volume: Annotated[
        str | None, _option(_BIOMASS, "COL|TEXT", "A column or equation, for B = aV + b.")
    ] = None,
    conversion: Annotated[
        str | None, _option(_BIOMASS, "A,B", "That a and b, for all species.")
    ] = None,
    carbon_fraction: Annotated[
        float, _option(_BIOMASS, "SHARE", "Of dry biomass; by default 0.47.")
    ] = 0.47,
    plots: Annotated[
        Path | None, _option(_PLOTS, "FILE", "All plots, with the treeless ones.")
    ] = None,
    area: Annotated[
        str | None, _option(_PLOTS, "COL|SIZE", "Such as 400m2, 0.1ha, 20x20 or r12.6.")
    ] = None,
    nests: Annotated[
        list[str] | None, _option(_PLOTS, "CM=SIZE", "From this diameter up. Repeat it.", "--nest")
    ] = None,
    plot: Annotated[
        str | None, _option(_COLUMNS, "A,B", "The columns that tell plots apart.")
    ] = None,
    species: Annotated[str | None, _option(_COLUMNS, "COL", "Names or codes.")] = None,
    diameter: Annotated[str | None, _option(_COLUMNS, "COL", "At breast height.")] = None,
    height: Annotated[
        str | None, _option(_COLUMNS, "COL", "Total heights, with or without gaps.")
    ] = None,
    density: Annotated[
        str | None, _option(_COLUMNS, "COL|VALUE", "Wood densities, or one for all.")
    ] = None,
    count: Annotated[
        str | None, _option(_COLUMNS, "COL", "How many trees a row stands for.")
    ] = None,
    diameter_unit: Annotated[str | None, _option(_UNITS, "UNIT", "cm, mm, m or in.")] = None,
    height_unit: Annotated[str | None, _option(_UNITS, "UNIT", "m, dm, cm or ft.")] = None,
    density_unit: Annotated[str | None, _option(_UNITS, "UNIT", "g/cm3, kg/m3 or lb/ft3.")] = None,
    volume_unit: Annotated[
        str | None, _option(_UNITS, "UNIT", "m3, dm3, ft3, or m3/ha for stands.")
    ] = None,
    biomass_unit: Annotated[
        str | None, _option(_UNITS, "UNIT", "Of equations or harvest: kg, g, Mg or lb.")
    ] = None,
    area_unit: Annotated[
        str | None, _option(_UNITS, "UNIT", "ha, m2, acre, radius, per-ha or per-acre.")
    ] = None,
    tree_error: Annotated[
        float | None, _option(_ERRORS, "SD", "Trees' scatter in ln; by default 0.357.")
    ] = None,
    equation_error: Annotated[
        float | None, _option(_ERRORS, "SHARE", "What all trees share; by default 0.1.")
    ] = None,
    **options: Any,
) -> None:
    """Turn tree lists into plots' biomass and carbon in Mg/ha, with their errors."""
    given = {name: value for name, value in locals().items() if value is not None}
    del given["options"]
    table = zoo.prepare_plots(**given, **options)
    agb = table["agb"]
    print(*table.attrs["notes"], sep="\n")
    print(
        f"Wrote {out}: {len(table):,} plots ({(agb == 0).sum():,} without trees) from "
        f"{table['n_trees'].sum():,} trees. Biomass is {agb.min():,.1f} to {agb.max():,.1f} Mg/ha, "
        f"with a mean of {agb.mean():,.1f} and a shared error of "
        f"{table['agb_se_shared'].sum() / max(agb.sum(), 1e-300):.1%}."
    )
