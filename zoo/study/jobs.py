"""The jobs that start from a plot table: the whole study, a fit, and a leaderboard."""

from pathlib import Path
from typing import Any

import pandas as pd

from zoo.assessment.alarms import skill_alarms
from zoo.assessment.diagnostics import diagnose
from zoo.assessment.perturbation import Perturber
from zoo.assessment.sensitivity import pool
from zoo.data.sources.entries import split_name
from zoo.data.sources.patterns import files_named, is_pattern
from zoo.data.stamps import stamps_of
from zoo.data.zones import Zones
from zoo.mapping.rasters import Map
from zoo.mapping.totals.table import latest_totals
from zoo.models.adapter import adapt_all
from zoo.models.parts import bayesian_core
from zoo.report.page.findings import Findings
from zoo.runtime.cluster import on_this_machine, with_scheduler
from zoo.runtime.errors import warn
from zoo.runtime.files import PathLike, check_output
from zoo.runtime.outputs import whole_outputs
from zoo.runtime.progress import log
from zoo.runtime.records import Step, fingerprint, installed, keeping_records, kept
from zoo.runtime.threads import job_limit
from zoo.storage.model_file import save
from zoo.study import dated, folder
from zoo.study.analyses import attributions, remove_analyses
from zoo.study.checks import check_calibration, check_models
from zoo.study.choices import summarise_choices, write_choices
from zoo.study.design import sampling_design
from zoo.study.folder import Study
from zoo.study.opening import write_maps
from zoo.study.plan import Plan
from zoo.study.scoring import leaderboard_of, perturber_of, validate_with_rivals
from zoo.study.settings import Settings
from zoo.study.timing import raster_dates
from zoo.study.totals import evidence_of, pop_shapes, study_totals, study_zones
from zoo.tuning.best_of import DEFAULT_CANDIDATES
from zoo.uncertainty.calibrated import Calibrated
from zoo.validation.loop import cross_validate

# The leaderboard's row for the whole procedure of choosing among several models.
BEST_OF = "best-of"
# On the leaderboard beside the default model, when no models are named.
SINGLE_MODELS = (*DEFAULT_CANDIDATES, "gaussian-process", "spatial-boosting")
_EXPLAINED_PLOTS = 300
_OF_A_VALIDATION = ["cv", "rmse", "bias", "r2", "coverage"]
_OF_THE_WHOLE = ["mapped_ha", "total", "total_lower", "total_upper", "total_unit", "outside_share"]


@with_scheduler
def run(
    plots: PathLike | pd.DataFrame,
    *,
    jobs: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Study:
    """Validate, choose, calibrate, map and sum, and write the study folder with its report.

    After a kill, the same call goes on from its finished trials, folds and tiles.

    Parameters
    ----------
    plots
        A plot table (a file or a DataFrame), a study.toml or a task.json.
    **options
        Those of `zoo run`, with underscores: `target`, `rasters`, `out`, `models`, `cv` and so
        on. They override a settings file. `scheduler` may also be a Dask `Client`.
    """
    settings, shapes, files = study_outputs(plots, options)
    out, identity = Path(str(settings.out)), _identity(settings, plots, shapes)
    tables = folder.tables_among(settings.input_files)
    with (
        whole_outputs(files, overwrite, settings.input_files, identity, read_once=tables) as work,
        keeping_records(work.kept / "records"),
        job_limit(jobs),
    ):
        draft, as_read = work.draft, folder.hashes_of(tables)
        plan, zones, design, perturber = checked_plan(plots, settings, shapes)
        Step.next("Plots", [plan.plots.X, plan.y])  # every later record is of these very values
        model = plan.fit()
        name = plan.chosen_name(model)
        scored_as = BEST_OF if len(plan.candidates) > 1 else name
        results = validate_with_rivals(plan, model, scored_as, perturber)
        chosen = results.predictions[scored_as]
        alarms = skill_alarms(chosen, results.predictions["mean"], plan.plots.X)
        for alarm in alarms:
            warn(alarm)
        posterior = core.posterior() if (core := bayesian_core(model)) else None
        if posterior and not posterior.converged:
            alarms.append("The sampler did not converge, so do not report its posterior.")
        summary = folder.summarise(plan, name, scored_as, chosen, plan.alarms + alarms)
        summary["input_hashes"] |= as_read
        summary |= summarise_choices(model)
        if (validations := dated.both_validations(plan, chosen)) is not None:
            rows = validations.set_index("left_out")[_OF_A_VALIDATION].to_dict("index")
            summary["left_out"] = {kind: folder.without_nan(row) for kind, row in rows.items()}
        save(model, draft / folder.MODEL)
        write_choices(draft, model, settings.unit)

        path = totals = change = trend = None
        if settings.rasters:
            written, evidence = _kept_maps(plan, model, work.kept), evidence_of(plan, model, design)
            totals = study_totals(plan, evidence, written.path, zones)
            change = dated.first_to_last(plan, evidence, written.path, zones, draft)
            trend = dated.trend_map(plan, written.path, draft)
            summary |= _summarise_maps(written, latest_totals(totals))
            summary["n_refits"] = 0 if posterior else settings.n_refits
            path = dated.latest_map(plan, model, written.path, summary.get("time", ""), draft)
        log.info("Writing the report.")
        X, predictions = plan.plots.X, plan.with_table_rows(chosen)
        findings = Findings(
            summary,
            plan.settings.model_dump(),
            leaderboard_of(plan, results),
            results.predictions,
            diagnose(predictions, X),
            pool(results.findings[scored_as], X, plan.y),
            *attributions(model, X, _EXPLAINED_PLOTS, settings.seed),
            path,
            totals,
            posterior,
            validations,
            trend,
            change,
        )
        if moran := findings.diagnostics.moran:
            summary |= folder.without_nan({"morans_i": moran.i, "morans_p": moran.p})
        with keeping_records(None), on_this_machine():
            folder.write(draft, plan, findings, predictions)
        for file in map(Path, files_named(str(written.path)) if settings.rasters else ()):
            file.rename(draft / file.name)
    if overwrite:
        remove_analyses(out)
    changes = change and change.table
    return Study(out, summary, findings.leaderboard, predictions, model, totals, plan, changes)


def _identity(settings: Settings, plots: PathLike | pd.DataFrame, shapes: Any) -> str:
    """All that decides a study's result."""
    named = [
        split_name(each)[1] for each in (*settings.rasters, settings.mask, settings.zones) if each
    ]
    named += [each for each in settings.cover if Path(each).suffix]
    rasters = [file for each in named for file in files_named(each) or [each]]
    frames = [each for each in (plots, shapes) if isinstance(each, pd.DataFrame)]
    stamps = stamps_of([*settings.input_files, *rasters])
    return fingerprint(repr(settings), settings.params, stamps, frames, installed())


def _kept_maps(plan: Plan, model: Calibrated, folder: Path) -> Map:
    def are_there(written: Map) -> bool:
        return len(files_named(str(written.path))) == (
            len(plan.dates) if is_pattern(written.path) else 1
        )

    return kept("Mapping", lambda: write_maps(plan, model, folder / "maps"), are_there)


def _summarise_maps(written: Map, totals: pd.DataFrame) -> dict[str, Any]:
    """Of a dated study, the total is that of its latest `time`."""
    whole = totals.iloc[0]
    return {
        "mapped_cells": written.mapped_cells,
        "unseen_classes": written.unseen,
        **folder.without_nan(whole[_OF_THE_WHOLE].to_dict()),
        "map": written.path.name,
        "map_hash": folder.map_hash(written.path),
        **({"dates": [*written.dates], "time": whole["time"]} if written.dates else {}),
    }


@with_scheduler
def fit(
    plots: PathLike | pd.DataFrame,
    *,
    out: PathLike | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Calibrated:
    """Fit and calibrate a model, without scoring or mapping it, and save it as `out` if given.

    It takes the arguments of `run`, and gives the model that `run` would.
    """
    settings = Settings.gather(plots, options)
    if out is not None:
        stated = [] if isinstance(plots, pd.DataFrame) else [plots]
        check_output(out, overwrite, [*stated, *settings.input_files])
    with job_limit(jobs):
        plan = Plan.make(plots, settings, validates=False)
        if out is not None:
            check_models(plan, will_map=False)
        model = plan.fit()
    if out is not None:
        save(model, out, overwrite=overwrite)
    return model


@with_scheduler
def score_models(
    plots: PathLike | pd.DataFrame, *, jobs: int | None = None, **options: Any
) -> pd.DataFrame:
    """The leaderboard of the models and the baselines. It takes the arguments of `run`."""
    settings = Settings.gather(plots, options)
    with job_limit(jobs):
        plan = Plan.make(plots, settings)
        singles = {} if settings.models else adapt_all(SINGLE_MODELS, settings.seed)
        models = plan.baselines | singles | adapt_all(plan.candidates)
        return leaderboard_of(plan, cross_validate(models, plan.plots.X, plan.y, plan.folds))


def study_outputs(
    plots: PathLike | pd.DataFrame, options: dict[str, Any]
) -> tuple[Settings, pd.DataFrame | None, dict[str, Path]]:
    """A study's settings, any zones that came as a GeoDataFrame, and the files it may write."""
    shapes = pop_shapes(options)
    settings = Settings.gather(plots, options)
    if settings.out is None:
        settings = settings.model_copy(update={"out": folder.default_name(plots, "study")})
    out = Path(str(settings.out))
    files = {name: out / name for name in folder.files_of(out, raster_dates(settings))}
    if not (isinstance(plots, pd.DataFrame) or files[folder.SUMMARY].exists()):
        # Only a study's own study.toml may be written again, and not one that the user wrote.
        check_output(files[folder.SETTINGS], True, [plots])
    return settings, shapes, files


def checked_plan(
    plots: PathLike | pd.DataFrame, settings: Settings, shapes: pd.DataFrame | None
) -> tuple[Plan, Zones | None, pd.DataFrame | None, Perturber]:
    """Every check that comes before the fits. It gives the zones and the sampling design too."""
    zones = study_zones(settings, shapes)
    if shapes is not None:  # they are not stored, so nor is their column
        settings = settings.model_copy(update={"zone_column": None})
    plan = Plan.make(plots, settings)
    check_calibration(plan)
    check_models(plan, will_map=bool(settings.rasters))
    dated.check_cover(plan)
    return plan, zones, sampling_design(plan.plots, settings), perturber_of(plan)
