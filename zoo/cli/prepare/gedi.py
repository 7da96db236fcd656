"""`zoo prepare gedi`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import zoo
from zoo.cli.options import with_options
from zoo.cli.prepare.group import TableOut, prepare
from zoo.cli.prepare.sifting import Area, End, Start, choice, print_removed, rule, switch


@prepare.command()
@with_options("jobs", "overwrite")
def gedi(
    inputs: Annotated[
        list[Path], Argument(help="Granules (.h5), zips of them, or folders.", metavar="INPUT...")
    ],
    out: TableOut,
    area: Area = None,
    start: Start = None,
    end: End = None,
    product: Annotated[str | None, choice("L4A|L2A|L2B", "If the inputs hold several.")] = None,
    rh: Annotated[
        list[str] | None, choice("A,B", "L2A's relative heights, by default 25,50,75,95,98.")
    ] = None,
    variables: Annotated[
        list[str] | None, choice("A,B", "More variables to add, such as pft_class.")
    ] = None,
    skip: Annotated[
        list[str] | None,
        rule(
            "A,B",
            "Default rules to leave out: run, l2-quality, quality, outlier, degrade, "
            "algorithm-10, leaf-off, sensitivity, limit.",
        ),
    ] = None,
    degrade: Annotated[
        list[str] | None, rule("CODES", "Values of degrade_flag to accept besides 0.")
    ] = None,
    power_beams: Annotated[bool, switch("--power-beams", "Only the full-power beams.")] = False,
    night: Annotated[bool, switch("--night", "Only shots taken at night.")] = False,
    min_sensitivity: Annotated[float | None, rule("SHARE", "By default 0.95.")] = None,
    max_water: Annotated[float | None, rule("PERCENT", "The most water persistence.")] = None,
    max_urban: Annotated[float | None, rule("PERCENT", "The most built-up land.")] = None,
    max_agbd: Annotated[float | None, rule("MG/HA", "L4A's upper limit, by default 800.")] = None,
    max_height: Annotated[
        float | None, rule("METRES", "L2A's upper limit of rh98, by default 100.")
    ] = None,
    dem: Annotated[str | None, rule("FILE", "Elevations, to remove shots on slopes.")] = None,
    max_slope: Annotated[float | None, rule("DEGREES", "With --dem; by default 30.")] = None,
    l4b: Annotated[str | None, rule("FILE", "L4B's mean, to remove shots far from it.")] = None,
    l4b_sd: Annotated[
        float | None, rule("N", "How far, in standard deviations; by default 2.")
    ] = None,
    thin: Annotated[bool, switch("--thin", "Keep the best shot of each 1 km cell.")] = False,
    **options: Any,
) -> None:
    """Turn GEDI granules into a filtered table of shots."""
    given = {name: value for name, value in locals().items() if value is not None}
    del given["options"]
    result = zoo.prepare_gedi(**given, **options)
    print_removed(result.removed)
    shots = result.shots
    print(
        f"Wrote {result.path}: {len(shots):,} of {len(shots) + result.removed['removed'].sum():,} "
        f"{result.product} shots. Granules: {result.granules:,}; orbits: "
        f"{shots['orbit'].nunique():,}; tracks: {shots['track'].nunique():,}."
    )
