"""More about a study's model: what it uses, how sensitive it is, and how it varies over refits."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.assessment.bootstrap import Bootstrapped
from zoo.assessment.perturbation import ROBUSTNESS
from zoo.assessment.sensitivity import Sensitivity, compare_feature_sets, perturb
from zoo.data.tables import write_table
from zoo.explanation.gradients import has_gradients, saliency
from zoo.explanation.shapley import ShapValues, shap_values
from zoo.mapping.rasters import predict_raster
from zoo.models.spatial import is_spatial
from zoo.runtime.cluster import with_scheduler
from zoo.runtime.display import Shown
from zoo.runtime.files import PathLike
from zoo.runtime.progress import log
from zoo.runtime.threads import job_limit
from zoo.study import folder
from zoo.study.opening import Source, open_study, settings_of
from zoo.study.plan import Plan
from zoo.validation.metrics import coverage

_SHAP_FIGURES = [f"shap-{kind}.png" for kind in ("bars", "beeswarm", "dependence", "decision")]
EXPLANATION_FILES = (
    *[*_SHAP_FIGURES, "shap.csv", "saliency.png", "saliency-by-group.png", "saliency.csv"],
    *["importance.png", "importance-by-group.png", "importance.csv"],
)
SENSITIVITY_FILES = (
    *["tornado-features.png", "tornado-weights.png", "robustness.png", "learning-curve.png"],
    *["learning-curve.csv", "feature-sets.csv", "sensitivity.csv"],
)
BOOTSTRAP_FILES = ("bootstrap.tif", "bootstrap.png", "out-of-bag.csv", "bootstrap.json")
# Where the commands write inside a study.
SUBFOLDERS = {
    "explanation": EXPLANATION_FILES,
    "sensitivity": SENSITIVITY_FILES,
    "bootstrap": BOOTSTRAP_FILES,
}
BOOTSTRAP_REFITS = 100


@dataclass(frozen=True)
class Explanation(Shown):
    """The final model's SHAP values at the plots, and permutation importance on held-out plots.

    A spatial model has no SHAP values, and only a network has a `saliency`.
    """

    shap: ShapValues | None
    importance: pd.DataFrame
    saliency: pd.DataFrame | None


@dataclass(frozen=True)
class SensitivityStudy(Sensitivity):
    """With the leaderboard of the `feature_sets`, if any were named."""

    feature_sets: pd.DataFrame | None


@dataclass(frozen=True)
class Refitting(Shown):
    """The refits as a `model`, each plot's spread from those that never saw it, and coverages."""

    model: Bootstrapped
    plots: pd.DataFrame
    summary: dict[str, Any]


@with_scheduler
def explain(
    source: Source,
    *,
    out: PathLike | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Explanation:
    """SHAP values, permutation importance and saliency. With `out`, a folder with their figures.

    `source` is a study or its folder, or plots with the options of `run`.
    """
    settings = settings_of(source, options)
    with (
        folder.writing(out, EXPLANATION_FILES, overwrite, settings.input_files) as draft,
        job_limit(jobs),
    ):
        opened = open_study(source, settings)
        shuffled = _perturb(opened.plan, ["shuffle"])
        shap, slopes = attributions(opened.model, opened.plan.plots.X, 1000, settings.seed)
        if draft:
            from zoo.report.page.pictures import explanation_drawings

            drawings = explanation_drawings(shap, slopes, shuffled, settings.unit)
            folder.write_pictures(draft, drawings)
            write_table(shuffled.importance, draft / "importance.csv")
        if draft and slopes is not None:
            write_table(slopes, draft / "saliency.csv")
        if draft and shap is not None:
            first = {"row": shap.values.index, "prediction": shap.predictions, "base": shap.base}
            values = shap.values.rename(columns={name: f"{name} (feature)" for name in first})
            write_table(pd.concat([pd.DataFrame(first), values], axis=1), draft / "shap.csv")
    return Explanation(shap, shuffled.importance, slopes)


def attributions(
    model: Any, X: pd.DataFrame, most_rows: int, seed: int
) -> tuple[ShapValues | None, pd.DataFrame | None]:
    """The SHAP values and the saliency, where each applies."""
    shap = slopes = None
    if not is_spatial(model):
        shap = shap_values(model, X, most_rows=most_rows, random_state=seed)
    if has_gradients(model) and model.schema_.numeric:
        slopes = saliency(model, X, most_rows=2 * most_rows, random_state=seed)
    return shap, slopes


@with_scheduler
def sensitivity(
    source: Source,
    *,
    out: PathLike | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> SensitivityStudy:
    """The sensitivity tests, the learning curve, and a comparison of any `feature_sets`.

    It takes the arguments of `explain`.
    """
    settings = settings_of(source, options)
    with (
        folder.writing(out, SENSITIVITY_FILES, overwrite, settings.input_files) as draft,
        job_limit(jobs),
    ):
        plan = open_study(source, settings).plan
        found, board = _perturb(plan, [*ROBUSTNESS, "plots"]), None
        if settings.feature_sets:
            log.info("Comparing the feature sets.")
            board = compare_feature_sets(
                plan.model,
                plan.X_in_units,
                plan.y,
                settings.feature_sets,
                cv=plan.folds,
                level=settings.level,
            )
        if draft:
            from zoo.report.page.pictures import sensitivity_drawings

            folder.write_pictures(draft, sensitivity_drawings(found, settings.unit))
            write_table(found.table, draft / "sensitivity.csv")
            write_table(found.learning_curve, draft / "learning-curve.csv")
            if board is not None:
                write_table(board, draft / "feature-sets.csv")
    return SensitivityStudy(**vars(found), feature_sets=board)


@with_scheduler
def bootstrap(
    source: Source,
    *,
    out: PathLike | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Refitting:
    """Refit the model on resampled plots, 100 times unless `refits` says otherwise.

    It takes the arguments of `explain`. With `out` and rasters, it also maps the refits' spread.
    """
    settings = settings_of(source, options)
    with (
        folder.writing(out, BOOTSTRAP_FILES, overwrite, settings.input_files) as draft,
        job_limit(jobs),
    ):
        opened = open_study(source, settings)
        plan, level = opened.plan, settings.level
        count = settings.refits or BOOTSTRAP_REFITS
        model = Bootstrapped(opened.model, n_refits=count, level=level, random_state=settings.seed)
        model.fit(plan.X_in_units, plan.y)
        conformal = opened.held_out_intervals()
        plots = model.out_of_bag_.assign(observed=plan.y).loc[conformal["row"].unique()].dropna()
        _, _, low, _, high = (plots[name] for name in model.spread_names)
        summary = {
            "n_refits": len(model.refits_),
            "level": level,
            "refit_coverage": coverage(plots["observed"], low, high),
            "refit_width": float(np.mean(high - low)),
            "conformal_coverage": coverage(*conformal[["observed", "lower", "upper"]].to_numpy().T),
            "conformal_width": float(np.mean(conformal["upper"] - conformal["lower"])),
        }
        plots = plots.rename_axis("row").reset_index()[["row", "observed", *model.spread_names]]
        if draft:
            write_table(plots, draft / "out-of-bag.csv")
            folder.write_json(draft / "bootstrap.json", summary)
            if settings.rasters:
                _map_spread(model, plan, draft)
    return Refitting(model, plots, summary)


def remove_analyses(study: Path) -> None:
    """Those of an overwritten study, which would pass for the new one's. Other files stay."""
    for name, files in SUBFOLDERS.items():
        if (study / name / files[-1]).is_file():
            for file in files:
                (study / name / file).unlink(missing_ok=True)


def _map_spread(model: Bootstrapped, plan: Plan, draft: Path) -> None:
    from zoo.report.maps import plot_map

    settings, last = plan.settings, [str(date) for date in plan.dates[-1:]]
    log.info(f"Mapping {len(model.refits_)} refits{''.join(f' for {date}' for date in last)}.")
    predict_raster(model, settings.rasters, draft / "bootstrap.tif", dates=last, mask=settings.mask)
    folder.write_pictures(draft, {"bootstrap": partial(plot_map, draft / "bootstrap.tif")})


def _perturb(plan: Plan, tests: list[str]) -> Sensitivity:
    settings = plan.settings
    log.info("Changing the held-out plots of each fold.")
    return perturb(
        plan.model,
        plan.X_in_units,
        plan.y,
        cv=plan.folds,
        tests=tests,
        feature_sets=settings.feature_sets,
        random_state=settings.seed,
    )
