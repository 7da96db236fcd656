"""Each command parses its options, calls one public function and prints."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

import zoo
from zoo.cli.options import CHANGE, FITTING, TOTALS, with_options
from zoo.cli.printing import print_leaderboard, print_study, print_table, print_tuning
from zoo.cli.printing_estimates import print_dry_run
from zoo.models.registry import OPTIMIZERS, registered
from zoo.report.words import amount
from zoo.runtime.errors import InputError
from zoo.runtime.files import check_output

app = Typer(no_args_is_help=True, pretty_exceptions_enable=False)

Plots = Annotated[
    Path,
    Argument(
        help="A plot table, a raster of labels, a study.toml or a task.json.", metavar="PLOTS"
    ),
]


DryRun = Annotated[
    bool,
    Option("--dry-run", help="Only check the inputs, and estimate the time, memory and disk."),
]


def _show_version(asked: bool) -> None:
    if asked:
        print(zoo.__version__)
        raise Exit


@app.callback()
def describe(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """From field plots and rasters to a validated map, with intervals and totals."""


@app.command()
@with_options("seed", "jobs", "overwrite")
def demo(
    folder: Annotated[Path, Argument(help="Where to write.", metavar="DIR")] = Path("zoo-demo"),
    **options: Any,
) -> None:
    """Run the main job on a simulated landscape, and check it against the known truth."""
    result = zoo.demo(folder, **options)
    print_study(result.study)
    print(
        f"The landscape is simulated, so the map can be checked in every cell: its true RMSE is "
        f"{result.true_rmse:.2f}, its intervals hold {result.true_coverage:.1%} of the cells, and "
        f"the true total is {amount(result.true_total, 'Mg')}."
    )


@app.command()
@with_options(*FITTING, *TOTALS, *CHANGE, "feature_sets")
def run(
    plots: Plots,
    out: Annotated[Path | None, Option(help="The study folder.", metavar="DIR")] = None,
    dry_run: DryRun = False,
    **options: Any,
) -> None:
    """Validate a model, map it with intervals, sum it over zones, and write the report."""
    options |= {"out": out} if out else {}
    if dry_run:
        print_dry_run(zoo.estimate_run, plots, **options)
    else:
        print_study(zoo.run(plots, **options))


@app.command()
@with_options(*FITTING)
def fit(
    plots: Plots,
    out: Annotated[Path, Option(help="The model file.", metavar="FILE")] = Path("model.zoo"),
    **options: Any,
) -> None:
    """Fit and calibrate a model, and save it."""
    model = zoo.fit(plots, out=out, **options)
    print(f"Wrote {out}, with {100 * model.level:g}% intervals calibrated on: {model.scheme_}.")


@app.command()
@with_options("mask", "nodata", "x", "y", "crs", "time", "dates", "jobs", "scheduler", "overwrite")
def predict(
    model: Annotated[Path, Argument(help="A model file.", metavar="MODEL")],
    inputs: Annotated[
        list[str],
        Argument(help="Rasters, each as [NAME=]FILE, one table, or both.", metavar="INPUT..."),
    ],
    out: Annotated[
        Path,
        Option(
            help="The table or map (.tif); for several dates, map_{year}.tif or map.nc.",
            metavar="FILE",
        ),
    ],
    dry_run: DryRun = False,
    **options: Any,
) -> None:
    """Apply a saved model to rasters, to a table, or to rasters at a table's points."""
    from zoo.data.tables import is_table

    overwrite = options.pop("overwrite")
    if tabular := [each for each in inputs if is_table(each)]:  # a map checks its own names
        check_output(out, overwrite, _files_of(model, *inputs))
    if unused := options.keys() & ({"mask", "dates"} if tabular else {"x", "y", "crs", "time"}):
        raise InputError(
            f"--{min(unused)} does not apply to {(tabular or inputs)[0]}. Leave it out."
        )
    if len(tabular) > 1:
        raise InputError(f"{tabular[0]} and {tabular[1]} are both tables. Give one at a time.")
    if dry_run:
        print_dry_run(zoo.estimate_predict, model, inputs, out, overwrite=overwrite, **options)
    elif not tabular:
        written = zoo.predict_raster(model, inputs, out, overwrite=overwrite, **options)
        over = f" over {len(written.dates):,} dates" * (len(written.dates) > 1)
        print(f"Wrote {out}: {', '.join(written.bands)} for {written.mapped_cells:,} cells{over}.")
    else:
        options["rasters"] = [each for each in inputs if each not in tabular]
        write_checked(lambda: zoo.predict_table(model, tabular[0], **options), out, overwrite, [])


@app.command()
@with_options(
    *["rasters", "mask", "x", "y", "crs", "features", "exclude", "categorical", "nodata"],
    *["radius", "time", "overwrite"],
)
def extract(
    plots: Annotated[Path, Argument(help="A plot table.", metavar="PLOTS")],
    out: Annotated[Path, Option(help="The table to write.", metavar="FILE")],
    **options: Any,
) -> None:
    """Add the rasters' values to a plot table: at each point, or over a circle or polygon."""
    overwrite, rasters = options.pop("overwrite"), options.pop("rasters", [])
    inputs = _files_of(plots, *rasters, options.get("mask"))
    write_checked(lambda: zoo.extract(plots, rasters, **options), out, overwrite, inputs)


@app.command()
@with_options(*FITTING)
def leaderboard(
    plots: Plots,
    out: Annotated[Path | None, Option(help="Also write it as a table.", metavar="FILE")] = None,
    **options: Any,
) -> None:
    """Score models and the baselines on the same folds."""
    from zoo.study.settings import Settings

    overwrite = options.pop("overwrite")

    def score() -> Any:
        board = zoo.score_models(plots, **options)
        print_leaderboard(board)
        return board

    if out is None:
        score()
    else:
        write_checked(score, out, overwrite, Settings.gather(plots, options).input_files)


@app.command()
@with_options(*(name for name in FITTING if name not in ("select", "selector")))
def tune(
    plots: Plots,
    out: Annotated[Path | None, Option(help="The folder to write.", metavar="DIR")] = None,
    **options: Any,
) -> None:
    """Search one model's settings. After a kill, the same command resumes."""
    print_tuning(zoo.tune(plots, out=out, **options))


@app.command()
def models(
    check: Annotated[bool, Option("--check", help="Also import each model.")] = False,
) -> None:
    """List the registered models and optimizers."""
    rows = [
        [m.name, m.distribution, f"UNAVAILABLE: {m.problem}" if m.problem else m.summary]
        for m in zoo.list_models(check)
    ]
    print_table(["model", "from", "what it is"], rows, numeric=False)
    print(f"\nOptimizers: {', '.join(sorted(registered(OPTIMIZERS)))}.")


def _files_of(*entries: Path | str | None) -> list[Path]:
    from zoo.data.sources.entries import split_name
    from zoo.data.sources.patterns import files_named

    paths = [split_name(each)[1] for each in entries if each]
    return [Path(file) for path in paths for file in files_named(path) or [path]]


def write_checked(make_table: Any, out: Path, overwrite: bool, inputs: list[Path]) -> None:
    """Check the output's name before the work, then write the table."""
    from zoo.data.tables import check_table_suffix, write_table

    check_table_suffix(out)
    check_output(out, overwrite, inputs)
    table = make_table()
    write_table(table, out, overwrite)
    print(f"Wrote {out}: {len(table):,} rows.")
