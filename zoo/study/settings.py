"""A study's settings, and the files that hold them: study.toml and task.json."""

import json
import re
import reprlib
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
import tomli_w
from pydantic import Field, field_validator

from zoo.data.options import Names, Numbers, PlotOptions, Text, Texts, as_names
from zoo.data.sources.entries import anchored, split_name
from zoo.data.sources.patterns import YEAR, files_named
from zoo.runtime.errors import InputError
from zoo.runtime.files import PathLike, existing_file

# Effort counts fits: the outer folds, and the inner folds within each of them.
EFFORT_FOLDS = {"quick": (5, 4), "standard": (10, 5), "thorough": (10, 9)}
EFFORT_REFITS = {"quick": 20, "standard": 40, "thorough": 100}
MOST_TRIALS, MOST_FOLDS, MOST_TREES = 100_000, 2000, 100_000
# Of a study.toml. A .json file may be a table of plots.
MOST_BYTES = 2**20
MOST_NESTING = 20
# Counts that `params` would otherwise take past their limits.
_MOST_OF = {"n_trials": MOST_TRIALS, "cv": MOST_FOLDS, "n_estimators": MOST_TREES}
# The options that a finished study can be analysed with anew, since they do not change its model.
ANALYSIS_OPTIONS = {
    *["zones", "zone_column", "bins", "carbon_fraction", "probability_sample", "inclusion"],
    *["refits", "level", "unit", "feature_sets", "cover", "forest_cover"],
}


class Settings(PlotOptions):
    """Each field is the command-line option of the same name; `params` is `--set`."""

    plots: Text = None
    out: Text = None
    models: Names = ()
    params: dict[str, Any] = Field(default_factory=dict)
    optimizer: str | None = None
    trials: int | None = Field(None, ge=1, le=MOST_TRIALS)
    patience: int | None = Field(None, ge=1)
    time_limit: float | None = Field(None, gt=0)
    select: bool | None = None
    selector: str | None = None
    cv: str | None = None
    folds: int | None = Field(None, ge=2, le=MOST_FOLDS)
    repeats: int = Field(1, ge=1, le=100)
    block_size: float | None = Field(None, gt=0, allow_inf_nan=False)
    level: float = Field(0.9, gt=0, lt=1)
    effort: Literal["quick", "standard", "thorough"] = "standard"
    seed: int = Field(0, ge=0, lt=2**31)
    trend: bool | None = None
    dates: Names = ()
    zones: Text = None
    zone_column: str | None = None
    bins: Numbers = ()
    carbon_fraction: float | None = Field(None, gt=0, le=1)
    probability_sample: bool = False
    inclusion: str | None = None
    cover: Texts = ()
    forest_cover: float = Field(0.2, gt=0, le=1)
    refits: int | None = Field(None, ge=10, le=2000)
    feature_sets: dict[str, Names] = Field(default_factory=dict)

    @field_validator("params")
    @classmethod
    def _within_limits(cls, params: dict[str, Any]) -> dict[str, Any]:
        for key, value in params.items():
            most = _MOST_OF.get(key.rpartition(".")[2].rpartition("__")[2])
            if most and isinstance(value, int | float) and value > most:
                raise ValueError(f"{key} has a limit of {most:,}")
        return params

    @classmethod
    def gather(cls, source: PathLike | pd.DataFrame, options: dict[str, Any]) -> Self:
        """Settings from a plot table, study.toml or task.json, which `options` override."""
        stated: dict[str, Any] = {}
        if not isinstance(source, pd.DataFrame):
            path = existing_file(source)
            stated = _read_settings(path) or {"plots": path}
        return cls._merged(stated, options)

    def overridden(self, options: dict[str, Any]) -> Self:
        return self._merged(self.model_dump(exclude_none=True), options)

    @classmethod
    def _merged(cls, stated: dict[str, Any], options: dict[str, Any]) -> Self:
        for one, others in _ALTERNATIVES.items():
            if one in options:
                stated = {key: value for key, value in stated.items() if key not in others}
        if {"zone_column", "bins"} <= options.keys():  # a predictor, unless zones are given too
            stated = {key: value for key, value in stated.items() if key != "zones"}
        return cls.checked(**(stated | options))

    @property
    def rows_may_repeat(self) -> bool:
        """A sample that is drawn with replacement can hold a plot twice."""
        return self.probability_sample

    @property
    def n_folds(self) -> int:
        return self.folds or EFFORT_FOLDS[self.effort][0]

    @property
    def n_refits(self) -> int:
        return self.refits or EFFORT_REFITS[self.effort]

    @property
    def model_files(self) -> list[Path]:
        """The files that the model and its map come from."""
        return _files([self.plots, self.mask, *self.rasters])

    @property
    def input_files(self) -> list[Path]:
        return [*dict.fromkeys(self.model_files + _files([self.zones, *self.cover]))]

    def to_toml(self) -> str:
        """With absolute paths, so that the file works from any folder."""
        stated = _anchored(self.model_dump(exclude_none=True), Path.cwd())
        stated["params"] = {key: _without_null(value) for key, value in self.params.items()}
        return tomli_w.dumps(stated)


# An option on the command line also replaces the file's other ways of saying the same.
_ALTERNATIVES = {
    "cv": ("holdout", "fold_column", "repeats", "block_size"),
    "holdout": ("cv", "fold_column", "repeats", "block_size"),
    "fold_column": ("cv", "holdout", "repeats", "block_size"),
    "models": ("params",),
    "zones": ("zone_column", "bins"),
    "zone_column": ("bins",),
}


def _without_null(value: Any) -> Any:
    """TOML has none. Among a library's own parameters, null is the same as leaving one out."""
    if isinstance(value, dict):
        return {key: _without_null(each) for key, each in value.items() if each is not None}
    if isinstance(value, list | tuple):
        return [*map(_without_null, value)]
    return "none" if value is None else value


def _files(named: list[str | None]) -> list[Path]:
    paths = [Path(file) for each in named if each for file in files_named(split_name(each)[1])]
    shapefiles = [path for path in paths if path.suffix.lower() == ".shp"]
    paths += [path.with_suffix(suffix) for path in shapefiles for suffix in (".dbf", ".prj")]
    return [path for path in paths if path.is_file()]


def _read_settings(path: Path) -> dict[str, Any] | None:
    """What a settings file states, or None if the path is a table."""
    suffix = path.suffix.lower()
    if suffix not in (".toml", ".json"):
        return None
    if suffix == ".toml" and path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES:,} bytes. Give a file of settings only.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        stated = tomllib.loads(text) if suffix == ".toml" else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read: {error}. Correct it there.") from error
    if not isinstance(stated, dict):
        raise InputError(f"{path} holds no settings. Give a study.toml, a task.json or a table.")
    if stated.get("type") == "FeatureCollection":
        return None
    stated = {key: value for key, value in stated.items() if value is not None}
    for key, value in stated.items():
        if not _is_plain([key, value]):
            raise InputError(
                f"{reprlib.repr(key)} in {path} cannot be {reprlib.repr(value)}. Give printable "
                f"text, numbers or lists of them, at most {MOST_NESTING} levels deep."
            )
    if suffix == ".json":
        stated = _from_task(stated, path)
    if "plots" not in stated:
        key = "table" if suffix == ".json" else "plots"
        raise InputError(f"{path} does not name the plots. Add their file as {key!r}.")
    try:
        return _anchored(stated, path.parent)
    except (OSError, RuntimeError) as error:  # too long a name, or ~ of an unknown user
        raise InputError(f"{path} names a file that cannot be found: {error}") from error


def _is_plain(value: Any, depth: int = 0) -> bool:
    """False for what no path, library or later study.toml could take."""
    if isinstance(value, str):
        return not re.search("[\0\ud800-\udfff]", value)
    if isinstance(value, list | dict):
        inner = [*value, *value.values()] if isinstance(value, dict) else value
        return depth <= MOST_NESTING and all(_is_plain(each, depth + 1) for each in inner)
    return True


def _from_task(task: dict[str, Any], path: Path) -> dict[str, Any]:
    stated = {key: value for key, value in task.items() if key != "rows"}  # only a description
    if not (stated.get("rasters") or stated.get("rasters_by_year")):
        stated.pop("zones", None)
    if "table" in stated:
        stated["plots"] = stated.pop("table")
    if bands := stated.pop("raster_features", None):
        stated["features"] = bands
        classes, names = as_names(task.get("categorical")), as_names(bands)
        stated["categorical"] = [name for name in classes if name in names]
    if by_year := stated.pop("rasters_by_year", None):
        pattern, rasters = _pattern_of(by_year, path), _listed(stated.get("rasters", ()))
        static = [each for each in rasters if each not in by_year.values()]
        stated |= {"rasters": [pattern, *static], "dates": [*by_year]}
    return stated


def _pattern_of(by_year: Any, path: Path) -> str:
    files = by_year.items() if isinstance(by_year, dict) else []
    patterns = {str(file).replace(year, YEAR) for year, file in files}
    if len(patterns) != 1 or YEAR not in min(patterns):
        raise InputError(
            f"The files of rasters_by_year in {path} must differ only in the year. Name them like "
            "predictors_2020.tif."
        )
    return min(patterns)


def _listed(value: Any) -> list:
    return [*value] if isinstance(value, list | tuple) else [value]


def _anchored(stated: dict[str, Any], folder: Path) -> dict[str, Any]:
    paths = stated.keys() & {"plots", "out", "mask", "zones"}
    absolute = {key: anchored(stated[key], folder) for key in paths}
    if rasters := stated.get("rasters"):
        absolute["rasters"] = [anchored(each, folder) for each in _listed(rasters)]
    if cover := stated.get("cover"):  # files, or the name of a band
        entries = _listed(cover)
        absolute["cover"] = [anchored(c, folder) if Path(str(c)).suffix else c for c in entries]
    return stated | absolute
