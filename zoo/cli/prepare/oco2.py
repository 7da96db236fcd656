"""`zoo prepare oco2`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo.cli.options import with_options
from zoo.cli.prepare.group import TableOut, prepare
from zoo.cli.prepare.sifting import Area, End, Start, choice, print_removed, rule, switch


@prepare.command()
@with_options("jobs", "overwrite")
def oco2(
    inputs: Annotated[
        list[Path],
        Argument(help="Lite files (.nc4), zips of them, or folders.", metavar="INPUT..."),
    ],
    out: TableOut,
    cell: Annotated[
        float | None, Option(help="A cell's side, by default 0.1.", metavar="DEGREES")
    ] = None,
    scale: Annotated[
        str | None, choice("X2007|X2019", "The calibration scale, by default X2007.")
    ] = None,
    area: Area = None,
    start: Start = None,
    end: End = None,
    mode: Annotated[
        list[str] | None, rule("A,B", "Only these of nadir, glint, target, transition, area-map.")
    ] = None,
    surface: Annotated[
        list[str] | None, rule("A,B", "Only these of land, water, inland-water, mixed.")
    ] = None,
    keep_flagged: Annotated[
        bool, switch("--keep-flagged", "Also keep soundings of bad quality.")
    ] = False,
    min_soundings: Annotated[
        int | None, rule("N", "The fewest in a cell on a day, by default 1.")
    ] = None,
    **options: Any,
) -> None:
    """Turn OCO-2 and OCO-3 Lite files into daily cell means of XCO₂."""
    given = {name: value for name, value in locals().items() if value is not None}
    del given["options"]
    result = zoo.prepare_oco2(**given, **options)
    print_removed(result.removed)
    cells = result.cells
    kept = cells["n"].sum()
    print(
        f"Wrote {result.path}: {len(cells):,} daily cell means in ppm on the {cells['scale'][0]} "
        f"scale, from {kept:,} of {kept + result.removed['removed'].sum():,} soundings. Files: "
        f"{result.files:,}; days: {cells['date'].nunique():,}."
    )
