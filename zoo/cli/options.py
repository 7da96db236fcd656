"""Options that several commands share, each defined once."""

import inspect
import json
import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import zoo
from zoo.cli.completion import completer
from zoo.runtime.errors import InputError
from zoo.runtime.paths import as_meant

_DATA, _MODELS, _FOLDS, _RUNNING = "Data", "Models", "Validation", "Running"
_SEARCH = "Tuning and feature selection"
_TOTALS, _CHANGE = "Totals", "Change"
_NAMES = "A,B"

# name: (type, panel, metavar, help)
_OPTIONS: dict[str, tuple[Any, str, str | None, str]] = {
    "target": (str, _DATA, "COL", "The column to predict."),
    "unit": (str, _DATA, "TEXT", "The target's unit, for labels, such as Mg/ha."),
    "rasters": (list[str], _DATA, "[NAME=]FILE", "Predictors. Repeat it; the first sets the grid."),
    "mask": (str, _DATA, "FILE", "A raster whose zeros and nodata are left out of the map."),
    "x": (str, _DATA, "COL", "The column of eastings or longitudes."),
    "y": (str, _DATA, "COL", "The column of northings or latitudes."),
    "crs": (str, _DATA, "CRS", "The CRS of those columns, such as EPSG:4326."),
    "features": (list[str], _DATA, _NAMES, "Bands or columns to use. Globs work."),
    "exclude": (list[str], _DATA, _NAMES, "Bands or columns to leave out. Globs work."),
    "categorical": (list[str], _DATA, _NAMES, "Features whose numbers are classes."),
    "nodata": (list[str], _DATA, "[NAME=]VALUE", "A value that means no data. Repeat it."),
    "radius": (str, _DATA, "METRES|COL", "Take each band's mean over this circle."),
    "plot_values": (str, _DATA, "rasters|table", "Where the plots' feature values come from."),
    "missing": (str, _DATA, "drop|predict", "For plots, rows and cells that lack a feature."),
    "group": (
        str,
        _DATA,
        "COL",
        "Such as forest types, for reports, `bhm`, `regional` and --cv groups.",
    ),
    "cluster": (str, _DATA, "COL", "Plots that share this label stay in one fold."),
    "time": (str, _DATA, "COL", "The plots' years or dates, or one date for them all."),
    "dates": (list[str], _DATA, _NAMES, "Only these dates, such as 2021 or 2018..2021."),
    "models": (list[str], _MODELS, _NAMES, "The candidates, by default auto; see `zoo models`."),
    "params": (list[str], _MODELS, "[MODEL.]KEY=VALUE", "A model's parameter. Repeat it."),
    "level": (float, _MODELS, "SHARE", "The intervals' level, by default 0.9."),
    "effort": (str, _MODELS, "quick|standard|thorough", "How many fits to spend."),
    "trend": (
        bool | None,
        _MODELS,
        None,
        "A trend and season under the model; by default inner folds decide.",
    ),
    "seed": (int, _MODELS, "N", "One seed gives one result; by default 0."),
    "optimizer": (
        str,
        _SEARCH,
        "NAME",
        "Tune with gp, gjo, tpe, random, grid or mealpy:ALGORITHM.",
    ),
    "trials": (int, _SEARCH, "N", "The length of a search; by default it follows --effort."),
    "patience": (int, _SEARCH, "N", "End a search after so many trials without a gain."),
    "time_limit": (float, _SEARCH, "SECONDS", "Cut the searches short, to about this in all."),
    "select": (bool | None, _SEARCH, None, "Select features, inside the folds."),
    "selector": (
        str,
        _SEARCH,
        "NAME",
        "rfe (the default), stepwise, stepwise-by-group or forward.",
    ),
    "cv": (str, _FOLDS, "SCHEME", "knndm (the default), kfold, loo, groups, blocks or year."),
    "folds": (int, _FOLDS, "N", "The number of folds: 10, or 5 at quick effort."),
    "repeats": (int, _FOLDS, "N", "Repeats of --cv kfold."),
    "block_size": (float, _FOLDS, "METRES", "The side of a block for --cv blocks."),
    "holdout": (str, _FOLDS, "COL", "Test only on the plots marked 1 in this column."),
    "fold_column": (str, _FOLDS, "COL", "Your own folds: one for each label in this column."),
    "zones": (str, _TOTALS, "FILE", "Polygons, or a raster of classes or of values to bin."),
    "zone_column": (
        str,
        _TOTALS,
        "NAME",
        "The polygons' attribute, or a band of any raster given.",
    ),
    "bins": (list[str], _TOTALS, _NAMES, "Edges that cut that band into zones, such as 500,1000."),
    "carbon_fraction": (float, _TOTALS, "SHARE", "Also give carbon and CO₂e; often 0.47."),
    "probability_sample": (
        bool | None,
        _TOTALS,
        None,
        "The plots are one, so add the model-assisted estimate.",
    ),
    "inclusion": (str, _TOTALS, "COL", "Their inclusion probabilities, if those differ."),
    "cover": (
        list[str],
        _CHANGE,
        "FILE|BAND",
        "Tree cover: dated files, a band of the predictors, or twice for before and after.",
    ),
    "forest_cover": (float, _CHANGE, "SHARE", "The least cover of a forest, by default 0.2."),
    "refits": (int, _TOTALS, "N", "Refits on resampled plots."),
    "feature_sets": (list[str], _MODELS, "NAME=A,B", "Features that belong together. Repeat it."),
    "jobs": (int, _RUNNING, "N", "Cores to use, by default all."),
    "scheduler": (str, _RUNNING, "ADDRESS", "Do the work on this Dask cluster."),
    "overwrite": (bool, _RUNNING, None, "Replace earlier output."),
    "quiet": (bool, _RUNNING, None, "Show no progress."),
}
_SPELLINGS = {
    "select": ["--select/--no-select"],
    "trend": ["--trend/--no-trend"],
    "params": ["--set"],
    "feature_sets": ["--feature-set"],
    "probability_sample": ["--probability-sample/--no-probability-sample"],
    "models": ["--models", "--model"],
    "trials": ["--trials", "--n-trials"],
}
TOTALS = [name for name, (_, panel, *_) in _OPTIONS.items() if panel == _TOTALS]
CHANGE = [name for name, (_, panel, *_) in _OPTIONS.items() if panel == _CHANGE]
FITTING = [name for name in _OPTIONS if name not in (*TOTALS, *CHANGE, "feature_sets", "quiet")]


def with_options(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add shared options, and `--quiet`, to a command. It gets only those that the user gave."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(quiet: bool, **values: Any) -> None:
            from zoo.runtime.progress import hidden_progress, log

            values = {name: _as_meant(value) for name, value in values.items()}
            own = {name: value for name, value in values.items() if name not in names}
            given = {n: _parsed(n, values[n]) for n in names if values[n] not in (None, [])}
            log.setLevel(logging.WARNING if quiet else logging.INFO)
            with ExitStack() as context:
                if quiet:
                    context.enter_context(hidden_progress())
                if address := given.pop("scheduler", None):
                    context.enter_context(zoo.on_cluster(address))
                command(**own, **given)

        signature = inspect.signature(command)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        parameters = own + [_parameter(name) for name in (*names, "quiet")]
        run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def _parameter(name: str) -> inspect.Parameter:
    kind, panel, metavar, text = _OPTIONS[name]
    flags = _SPELLINGS.get(name, [f"--{name.replace('_', '-')}"])
    option = Option(
        *flags,
        help=text,
        metavar=metavar,
        rich_help_panel=panel,
        show_default=False,
        autocompletion=completer(name, metavar),
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if kind is bool else None,
        annotation=Annotated[kind if kind is bool else kind | None, option],
    )


def _as_meant(value: Any) -> Any:
    """Shells leave `~` alone after = and in quotes, and pasted paths bring quotes of their own."""
    if isinstance(value, list):
        return [*map(_as_meant, value)]
    if isinstance(value, Path):
        return Path(as_meant(value))
    return as_meant(value) if isinstance(value, str) else value


def _parsed(name: str, value: Any) -> Any:
    if _OPTIONS[name][2] == _NAMES:
        return [part.strip() for entry in value for part in entry.split(",") if part.strip()]
    if name == "feature_sets":
        return {key.strip(): names for key, _, names in (entry.partition("=") for entry in value)}
    return dict(map(_assignment, value)) if name == "params" else value


def _assignment(entry: str) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in entry.partition("="))
    if not equals:
        raise InputError(f"--set {entry} has no value. Write it as KEY=VALUE.")
    words = {"true": True, "false": False, "none": None}
    try:
        return key, words[text.lower()] if text.lower() in words else json.loads(text)
    except ValueError:
        return key, text
