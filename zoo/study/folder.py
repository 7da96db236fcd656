"""The files of a study folder."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.tables import write_table
from zoo.runtime.files import PathLike
from zoo.storage.model_file import library_versions
from zoo.study.choices import CONVERGENCE, HISTORY, SELECTION
from zoo.study.plan import Plan
from zoo.validation.metrics import coverage, scores

FORMAT = 1
MODEL, MAP = "model.zoo", "map.tif"
# The summary comes last: a folder that has it is finished.
FILES = (
    "study.toml",
    "leaderboard.csv",
    "predictions.csv",
    "dropped.csv",
    MODEL,
    MAP,
    "map.png",
    "observed-predicted.png",
    HISTORY,
    CONVERGENCE,
    *SELECTION,
    "summary.json",
)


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
    return {
        "alarms": alarms,
        "model": model,
        "scored_as": scored_as,
        "target": plan.settings.target,
        "unit": plan.settings.unit,
        "cv": plan.folds.scheme,
        **{name: value if np.isfinite(value) else None for name, value in metrics.items()},
        "level": plan.settings.level,
        "coverage": coverage(observed, lower, upper),
        "mean_width": float((upper - lower).mean()),
        "n_plots": len(plan.y),
        "n_scored": int(predictions["row"].nunique()),
        "dropped": plan.plots.dropped.value_counts().to_dict(),
        "format": FORMAT,
        "versions": library_versions(),
        "input_hashes": {str(path.resolve()): _sha256(path) for path in plan.settings.input_files},
    }


def write(
    folder: Path,
    plan: Plan,
    summary: dict[str, Any],
    board: pd.DataFrame,
    predictions: pd.DataFrame,
) -> None:
    """Everything but the model and the map, which are there already."""
    from zoo.report.figures import plot_map, plot_observed_predicted

    settings = plan.settings
    (folder / "study.toml").write_text(settings.to_toml(), encoding="utf-8")
    write_table(board, folder / "leaderboard.csv")
    write_table(predictions, folder / "predictions.csv")
    write_table(plan.plots.dropped.reset_index(), folder / "dropped.csv")
    scatter = plot_observed_predicted(predictions, summary["cv"], summary["target"], settings.unit)
    scatter.savefig(folder / "observed-predicted.png")
    if (folder / MAP).exists():
        plot_map(folder / MAP).savefig(folder / "map.png")
    (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
