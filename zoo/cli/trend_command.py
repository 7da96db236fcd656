"""`zoo trend`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo.cli.commands import app
from zoo.cli.options import with_options
from zoo.cli.printing import print_table
from zoo.report.words import number

_MOST_ZONES = 40
_AGAINST, _AHEAD = "Correlation with another series", "Extrapolation"


def _text(help: str, metavar: str, panel: str | None = None) -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


@app.command()
@with_options(
    *["dates", "unit", "mask", "nodata", "level", "zones", "zone_column", "bins"],
    *["jobs", "overwrite"],
)
def trend(
    series: Annotated[
        list[str],
        Argument(
            help="A path with {year}, several files, a band for each year, a cube, or a study.",
            metavar="SERIES...",
        ),
    ],
    out: Annotated[Path, _text("The map of trends to write.", "FILE")],
    band: Annotated[str | None, _text("By default prediction, or the only one.", "NAME")] = None,
    years: Annotated[
        str | None, _text("If names do not tell: 2001-2020 or 2016,2018,2020.", "A,B")
    ] = None,
    table: Annotated[
        Path | None, _text("For the means by date; with --zones, by default beside --out.", "FILE")
    ] = None,
    project: Annotated[
        int | None, _text("Continue the trend to this year.", "YEAR", _AHEAD)
    ] = None,
    fit: Annotated[str, _text("For zones' means.", "linear|quadratic", _AHEAD)] = "linear",
    against: Annotated[str | None, _text("On any grid.", "SERIES", _AGAINST)] = None,
    against_band: Annotated[str | None, _text("As --band.", "NAME", _AGAINST)] = None,
    against_years: Annotated[str | None, _text("As --years.", "A,B", _AGAINST)] = None,
    **options: Any,
) -> None:
    """Map each cell's trend over the years, with its test, and extrapolate it."""
    options |= {"band": band, "years": years or (), "table": table, "project": project, "fit": fit}
    options |= {"against_band": against_band, "against_years": against_years or ()}
    result = zoo.trend(series, out, against=against, **options)
    dates, cells = result.dates, result.cells
    print(
        f"Trends of {cells:,} cells over {len(dates)} dates, {dates[0]} to {dates[-1]}: "
        f"{result.rising / cells:.1%} rise and {result.falling / cells:.1%} fall, at a false "
        "discovery rate of 5%."
    )
    if result.zones is not None:
        _print_zones(result.zones, project)
    if project:
        print(f"Values for {project} are extrapolation: they hold only if the trend does.")
    print(f"Wrote {out}: {', '.join(result.bands)}. The intercept is at {dates[0]}.")
    if result.table_path:
        print(f"Wrote {result.table_path}: {len(result.zones):,} rows.")


def _print_zones(table: Any, project: int | None) -> None:
    zones = table.drop_duplicates("zone", keep="last")
    unit, level = zones["mean_unit"].iloc[0], f"{100 * zones['level'].iloc[0]:g}% interval"
    columns = {
        "zone": lambda row: row["zone"],
        f"Sen's slope ({unit}/year)" if unit else "Sen's slope per year": lambda row: number(
            row["sen_slope"], 3
        ),
        level: lambda row: _span(row, "sen", 3),
        "adjusted p": lambda row: _p(row["p_adjusted"]),
    }
    if project:
        columns[f"{project}, extrapolated"] = lambda row: number(row["mean"])
        columns["prediction interval"] = lambda row: _span(row, "mean", 4)
    if "correlation" in zones:
        columns["correlation"] = lambda row: number(row["correlation"], 3, 1)
    rows = [
        [cell(row) for cell in columns.values()] for row in zones[:_MOST_ZONES].to_dict("records")
    ]
    print_table(list(columns), rows, numeric=True)
    if rest := len(zones) - len(rows):
        print(f"And {rest:,} more zones, which the table's file has too.")


def _span(row: dict, name: str, digits: int) -> str:
    lower, upper = row[f"{name}_lower"], row[f"{name}_upper"]
    like = max(abs(lower), abs(upper))
    return f"{number(lower, digits, like)} to {number(upper, digits, like)}" if like >= 0 else "–"


def _p(p: float) -> str:
    return "<0.001" if p < 0.001 else number(p, 4, 1)
