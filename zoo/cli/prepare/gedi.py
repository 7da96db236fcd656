"""`zoo prepare gedi`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo.cli.options import with_options
from zoo.cli.prepare.group import TableOut, prepare
from zoo.cli.printing import print_table


def _choice(metavar: str, text: str) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="What to read")


def _rule(metavar: str, text: str) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="Rules")


def _switch(flag: str, text: str) -> Any:
    return Option(flag, help=text, rich_help_panel="Rules")


@prepare.command()
@with_options("jobs", "overwrite")
def gedi(
    inputs: Annotated[
        list[Path], Argument(help="Granules (.h5), zips of them, or folders.", metavar="INPUT...")
    ],
    out: TableOut,
    area: Annotated[
        str | None, _choice("W,S,E,N|FILE", "A box in degrees, polygons, or a raster's extent.")
    ] = None,
    start: Annotated[str | None, _choice("DATE", "The first day, month or year.")] = None,
    end: Annotated[str | None, _choice("DATE", "The last day, month or year.")] = None,
    product: Annotated[str | None, _choice("L4A|L2A|L2B", "If the inputs hold several.")] = None,
    rh: Annotated[
        list[str] | None, _choice("A,B", "L2A's relative heights, by default 25,50,75,95,98.")
    ] = None,
    variables: Annotated[
        list[str] | None, _choice("A,B", "More variables to add, such as pft_class.")
    ] = None,
    skip: Annotated[
        list[str] | None,
        _rule(
            "A,B",
            "Default rules to leave out: run, l2-quality, quality, outlier, degrade, "
            "algorithm-10, leaf-off, sensitivity, limit.",
        ),
    ] = None,
    degrade: Annotated[
        list[str] | None, _rule("CODES", "Values of degrade_flag to accept besides 0.")
    ] = None,
    power_beams: Annotated[bool, _switch("--power-beams", "Only the full-power beams.")] = False,
    night: Annotated[bool, _switch("--night", "Only shots taken at night.")] = False,
    min_sensitivity: Annotated[float | None, _rule("SHARE", "By default 0.95.")] = None,
    max_water: Annotated[float | None, _rule("PERCENT", "The most water persistence.")] = None,
    max_urban: Annotated[float | None, _rule("PERCENT", "The most built-up land.")] = None,
    max_agbd: Annotated[float | None, _rule("MG/HA", "L4A's upper limit, by default 800.")] = None,
    max_height: Annotated[
        float | None, _rule("METRES", "L2A's upper limit of rh98, by default 100.")
    ] = None,
    dem: Annotated[str | None, _rule("FILE", "Elevations, to remove shots on slopes.")] = None,
    max_slope: Annotated[float | None, _rule("DEGREES", "With --dem; by default 30.")] = None,
    l4b: Annotated[str | None, _rule("FILE", "L4B's mean, to remove shots far from it.")] = None,
    l4b_sd: Annotated[
        float | None, _rule("N", "How far, in standard deviations; by default 2.")
    ] = None,
    thin: Annotated[bool, _switch("--thin", "Keep the best shot of each 1 km cell.")] = False,
    **options: Any,
) -> None:
    """Turn GEDI granules into a filtered table of shots."""
    given = {name: value for name, value in locals().items() if value is not None}
    del given["options"]
    result = zoo.prepare_gedi(**given, **options)
    rows = result.removed.itertuples(index=False)
    print_table(
        ["rule", "removed", "left", "note"],
        [
            [
                rule,
                f"{removed:,}",
                f"{left:,}",
                f"to keep them, {relax}" if relax and removed else "",
            ]
            for rule, removed, left, relax in rows
        ],
        numeric=True,
    )
    shots = result.shots
    print(
        f"Wrote {result.path}: {len(shots):,} of {len(shots) + result.removed['removed'].sum():,} "
        f"{result.product} shots. Granules: {result.granules:,}; orbits: "
        f"{shots['orbit'].nunique():,}; tracks: {shots['track'].nunique():,}."
    )
