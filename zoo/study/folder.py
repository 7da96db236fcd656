"""The files of a study folder."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from zoo.data.dates import Date
from zoo.data.sources.patterns import YEAR, files_named
from zoo.data.tables import is_table, write_table
from zoo.report.headline import study_lines
from zoo.runtime.cluster import current_cluster
from zoo.runtime.display import Shown, as_html
from zoo.runtime.files import PathLike
from zoo.runtime.outputs import whole_folder
from zoo.runtime.paths import is_sidecar
from zoo.storage.model_file import library_versions
from zoo.study.choices import CONVERGENCE, HISTORY, SELECTION
from zoo.study.plan import Plan
from zoo.uncertainty.calibrated import Calibrated
from zoo.validation.metrics import coverage, score_intervals, scores

if TYPE_CHECKING:
    from zoo.report.page.findings import Findings

FORMAT = 1
MODEL, MAP, SETTINGS, SUMMARY = "model.zoo", "map.tif", "study.toml", "summary.json"
PREDICTIONS, TOTALS, REPORT = "predictions.csv", "totals.csv", "report.html"
YEARLY_MAPS, CUBE, TREND = f"map_{YEAR}.tif", "map.nc", "trend.tif"
CHANGES, CHANGE_MAP, OTHER_FOLDS = "change.csv", "change.tif", "validation.csv"
DROPPED = "dropped.csv"
# The summary comes last: a folder that has it is finished.
FILES = (
    SETTINGS,
    "leaderboard.csv",
    PREDICTIONS,
    DROPPED,
    TOTALS,
    "diagnostics.csv",
    "importance.csv",
    "saliency.csv",
    "sensitivity.csv",
    "parameters.csv",
    "effects.csv",
    MODEL,
    MAP,
    CUBE,
    TREND,
    CHANGES,
    CHANGE_MAP,
    OTHER_FOLDS,
    "map.png",
    "observed-predicted.png",
    HISTORY,
    CONVERGENCE,
    *SELECTION,
    REPORT,
    SUMMARY,
)


@dataclass(frozen=True)
class Study(Shown):
    """A finished study. Each field but `plan` is also a file in `folder`."""

    folder: Path
    summary: dict[str, Any]
    leaderboard: pd.DataFrame
    predictions: pd.DataFrame
    model: Calibrated
    totals: pd.DataFrame | None
    plan: Plan = field(repr=False)
    change: pd.DataFrame | None = None

    def _facts(self) -> dict[str, Any]:
        tables = {"leaderboard": self.leaderboard, "totals": self.totals, "change": self.change}
        return {"folder": self.folder, **tables, "predictions": self.predictions}

    def _repr_html_(self) -> str:
        picture = self.folder / "map.png"
        facts = {"map": picture.read_bytes() if picture.is_file() else None} | self._facts()
        facts["leaderboard"] = self.leaderboard.set_index("model")[
            ["rmse", "mae", "bias", "r2"]
        ].round(9)
        if self.totals is not None:
            facts["totals"] = self.totals.set_index("zone").loc[:, :"total_upper"]
        title = f"Study of {self.summary['target']}, from {self.summary['n_plots']:,} plots"
        return as_html(title, facts | {"summary": self.summary}, study_lines(self))


def map_name(dates: Sequence[Date]) -> str:
    return MAP if not dates else YEARLY_MAPS if dates[0].period == "year" else CUBE


def map_of(study: PathLike) -> Path:
    """The study's map: map.tif, the path with `{year}` of its yearly maps, or map.nc."""
    return Path(study, summary_of(Path(study)).get("map", MAP))


def files_of(study: Path, dates: Sequence[Date] = ()) -> list[str]:
    """`FILES`, with the yearly maps of these dates and of any study that is there."""
    years = [str(date) for date in dates if date.period == "year"]
    with suppress(OSError, ValueError, AttributeError):  # no study, or no summary of ours
        earlier = summary_of(study)
        years += earlier["dates"] if earlier.get("map") == YEARLY_MAPS else []
    return [*dict.fromkeys(YEARLY_MAPS.replace(YEAR, str(int(year))) for year in years), *FILES]


def summary_of(study: Path) -> dict[str, Any]:
    return json.loads((study / SUMMARY).read_text(encoding="utf-8"))


def map_hash(path: Path) -> str:
    """Of the one file, or of the yearly ones together."""
    files, cluster = [Path(file).absolute() for file in files_named(str(path))], current_cluster()
    hashes = [
        h
        for _, h in sorted(cluster.map(sha256, files) if cluster else enumerate(map(sha256, files)))
    ]
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


def default_name(plots: PathLike | pd.DataFrame, kind: str) -> str:
    if isinstance(plots, pd.DataFrame):
        return kind
    path = Path(plots).resolve()
    return f"{path.parent.name if path.stem == 'task' else path.stem}-{kind}"


def summarise(
    plan: Plan, model: str, scored_as: str, predictions: pd.DataFrame, alarms: list[str]
) -> dict[str, Any]:
    observed, lower, upper = (predictions[name] for name in ("observed", "lower", "upper"))
    metrics = scores(observed, predictions["prediction"])
    units = plan.units[predictions["row"]]
    metrics |= score_intervals(observed, predictions["prediction"], units, plan.settings.level)
    return {
        "alarms": alarms,
        "model": model,
        "scored_as": scored_as,
        "target": plan.settings.target,
        "unit": plan.settings.unit,
        "cv": plan.folds.scheme,
        **without_nan(metrics),
        "level": plan.settings.level,
        "coverage": coverage(observed, lower, upper),
        "mean_width": float((upper - lower).mean()),
        "n_plots": len(plan.y),
        "n_scored": int(predictions["row"].nunique()),
        "n_units": len(set(units)),
        "dropped": plan.plots.dropped.value_counts().to_dict(),
        "format": FORMAT,
        "versions": library_versions(),
        "input_hashes": hashes_of(plan.settings.input_files),
    }


def write(folder: Path, plan: Plan, findings: Findings, predictions: pd.DataFrame) -> None:
    """Everything but the model and the map, which are there already."""
    from zoo.report.page.pictures import draw_all, drawings_of
    from zoo.report.page.render import render

    (folder / SETTINGS).write_text(plan.settings.to_toml(), encoding="utf-8")
    tables = {
        "leaderboard.csv": findings.leaderboard,
        PREDICTIONS: predictions,
        DROPPED: plan.plots.dropped.reset_index(),
        TOTALS: findings.totals,
        OTHER_FOLDS: findings.validations,
        CHANGES: findings.change and findings.change.table,
        "diagnostics.csv": findings.diagnostics.errors,
        "importance.csv": findings.sensitivity.importance,
        "saliency.csv": findings.saliency,
        "sensitivity.csv": findings.sensitivity.table,
        "parameters.csv": findings.posterior and findings.posterior.summary,
        "effects.csv": findings.posterior and findings.posterior.effects,
    }
    for name, table in tables.items():
        if table is not None:
            write_table(table, folder / name)
    pictures = draw_all(drawings_of(findings))
    for name in pictures.keys() & {"map", "observed-predicted"}:
        (folder / f"{name}.png").write_bytes(pictures[name])
    (folder / REPORT).write_text(render(findings, pictures), encoding="utf-8")
    write_json(folder / SUMMARY, findings.summary)


def writing(
    out: PathLike | None, names: Iterable[str], overwrite: bool, inputs: Sequence[PathLike]
) -> AbstractContextManager[Path | None]:
    """`whole_folder`, for results that need not be written."""
    if out is None:
        return nullcontext()
    return whole_folder(Path(out), names, overwrite, inputs, tables_among(inputs))


def tables_among(files: Iterable[PathLike]) -> list[PathLike]:
    """A job reads these once, at its start, so it goes on when a GIS or an editor saves one."""
    return [file for file in files if is_table(file) or is_sidecar(Path(file))]


def hashes_of(files: Iterable[PathLike]) -> dict[str, str]:
    return {str(Path(file).resolve()): sha256(Path(file)) for file in files}


def write_pictures(folder: Path, drawings: dict[str, Any]) -> None:
    from zoo.report.page.pictures import draw_all

    for name, png in draw_all(drawings).items():
        (folder / f"{name}.png").write_bytes(png)


def write_json(path: Path, facts: dict[str, Any]) -> None:
    path.write_text(json.dumps(without_nan(facts), indent=2) + "\n", encoding="utf-8")


def without_nan(facts: dict[str, Any]) -> dict[str, Any]:
    """JSON has no NaN."""
    return {name: None if value != value else value for name, value in facts.items()}


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
