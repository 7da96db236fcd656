"""`zoo change`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo.cli.analysis_commands import Band
from zoo.cli.commands import app
from zoo.cli.options import CHANGE, with_options
from zoo.cli.printing_changes import print_changes


@app.command()
@with_options(
    *[*CHANGE, "carbon_fraction", "zones", "zone_column", "bins", "unit", "mask", "nodata"],
    *["level", "refits", "jobs", "overwrite"],
)
def change(
    source: Annotated[
        str,
        Argument(
            help="A dated study, maps like 'agb_{year}.tif', or the earlier map.", metavar="STUDY"
        ),
    ],
    after: Annotated[str | None, Argument(help="The later map.", metavar="[AFTER]")] = None,
    start: Annotated[
        str | None, Option("--from", help="By default the first date.", metavar="DATE")
    ] = None,
    end: Annotated[str | None, Option("--to", help="By default the last.", metavar="DATE")] = None,
    impact: Annotated[
        list[str] | None, Option(help="Zones to compare with controls.", metavar="A,B")
    ] = None,
    control: Annotated[
        list[str] | None, Option(help="Their controls; by default all others.", metavar="A,B")
    ] = None,
    band: Band = None,
    out: Annotated[
        Path | None, Option(help="Also write the tables, map and figures.", metavar="DIR")
    ] = None,
    **options: Any,
) -> None:
    """Carbon stock at two dates, and its change by zone and by mode of forest change."""
    sets: dict[str, Any] = {"impact": ",".join(impact or ()), "control": ",".join(control or ())}
    print_changes(
        zoo.change(source, after, start=start, end=end, band=band, out=out, **sets, **options)
    )
    if out:
        print(f"\nWritten to {out}")
