"""The commands that go on from a study, from plots, or from any map."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo.cli import printing_analyses as printing
from zoo.cli.commands import app, write_checked
from zoo.cli.options import FITTING, TOTALS, with_options

Source = Annotated[
    Path,
    Argument(help="A study's folder, or plots with the options of `zoo run`.", metavar="STUDY"),
]
Folder = Annotated[Path | None, Option(help="The folder to write.", metavar="DIR")]
Band = Annotated[str | None, Option(help="The map's band, if it has several.", metavar="NAME")]


def _of_tccon(metavar: str, text: str) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="TCCON")


@app.command()
@with_options(*FITTING, *TOTALS)
def totals(
    source: Annotated[
        str, Argument(help="A study's folder, plots as for `zoo run`, or any map.", metavar="STUDY")
    ],
    out: Annotated[Path | None, Option(help="Also write them as a table.", metavar="FILE")] = None,
    band: Band = None,
    means: Annotated[
        Path | None,
        Option(help="In place of a map: the features' population means.", metavar="FILE"),
    ] = None,
    area: Annotated[str | None, Option(help="The areas in --means.", metavar="COL")] = None,
    area_unit: Annotated[
        str, Option(help="ha, acre, km2, m2, or one cell's hectares.", metavar="UNIT")
    ] = "ha",
    **options: Any,
) -> None:
    """Sum a map over zones, with intervals that allow for correlated errors."""
    from zoo.study.opening import input_files

    overwrite = options.pop("overwrite")

    def make() -> Any:
        table = zoo.totals(
            source, band=band, means=means, area=area, area_unit=area_unit, **options
        )
        printing.print_totals(table)
        return table

    if out is None:
        make()
    else:
        write_checked(make, out, overwrite, [*input_files(source, options), *filter(None, [means])])


@app.command()
@with_options(*FITTING, "feature_sets")
def explain(source: Source, out: Folder = None, **options: Any) -> None:
    """Show what the model uses: SHAP values, permutation importance and a network's saliency."""
    out = out or _default_folder(source, "explanation")
    printing.print_explanation(zoo.explain(source, out=out, **options))
    print(f"\nWritten to {out}")


@app.command()
@with_options(*FITTING, "feature_sets")
def sensitivity(source: Source, out: Folder = None, **options: Any) -> None:
    """Test the model on changed, noisy and missing features, and on fewer plots."""
    out = out or _default_folder(source, "sensitivity")
    printing.print_sensitivity(zoo.sensitivity(source, out=out, **options))
    print(f"\nWritten to {out}")


@app.command()
@with_options(*FITTING, "refits")
def bootstrap(source: Source, out: Folder = None, **options: Any) -> None:
    """Refit the model on resampled plots, and map the mean, SD and percentiles."""
    out = out or _default_folder(source, "bootstrap")
    printing.print_refitting(zoo.bootstrap(source, out=out, **options).summary)
    print(f"Written to {out}")


@app.command()
@with_options(
    *["target", "unit", "mask", "nodata", "x", "y", "crs", "radius", "cluster", "level"],
    *["time", "dates", "zones", "zone_column", "bins", "jobs", "overwrite"],
)
def validate(
    map: Annotated[str, Argument(help="Any map, dated or not, or a study.", metavar="MAP")],
    reference: Annotated[
        list[str],
        Argument(
            help="Plots, another map, TCCON files or, with --zones, zone statistics.",
            metavar="REFERENCE...",
        ),
    ],
    out: Annotated[
        Path | None, Option(help="Also write the pairs and figures.", metavar="DIR")
    ] = None,
    band: Band = None,
    statistic: Annotated[
        str | None,
        Option(help="Plots: centre, mean, min or max. Zones: mean or total.", metavar="NAME"),
    ] = None,
    scale: Annotated[
        str | None, _of_tccon("X2007|X2019", "By default the study's, or else X2007.")
    ] = None,
    min_spectra: Annotated[int | None, _of_tccon("N", "The fewest in a day; by default 5.")] = None,
    hours: Annotated[
        float | None, _of_tccon("H", "Only spectra so near to 13:30 local solar time.")
    ] = None,
    against: Annotated[
        str | None, _of_tccon("FILE", "A product, such as CAMS, to score on the same pairs.")
    ] = None,
    against_band: Annotated[str | None, _of_tccon("NAME", "That product's variable.")] = None,
    **options: Any,
) -> None:
    """Score any map against independent plots, another map, zone statistics or TCCON."""
    given = {name: value for name, value in locals().items() if name != "options"}
    result = zoo.validate(**given, **options)
    printing.print_agreement(result.scores, result.groups)
    if out:
        print(f"Written to {out}")


def _default_folder(source: Path, kind: str) -> Path:
    from zoo.study.folder import default_name
    from zoo.study.opening import study_folder_of

    study = study_folder_of(source)
    return study / kind if study else Path(default_name(source, kind))
