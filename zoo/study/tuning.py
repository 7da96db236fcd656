"""One model's search as a job of its own, which can be killed and resumed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from zoo.runtime.cluster import with_scheduler
from zoo.runtime.display import Shown
from zoo.runtime.errors import InputError
from zoo.runtime.files import PathLike, check_output
from zoo.runtime.outputs import whole_folder
from zoo.runtime.progress import log
from zoo.runtime.threads import job_limit
from zoo.storage.model_file import save
from zoo.study import folder
from zoo.study.checks import check_models
from zoo.study.choices import CONVERGENCE, HISTORY, summarise_choices, write_choices
from zoo.study.plan import Plan
from zoo.study.settings import Settings
from zoo.tuning.journal import keeping_trials
from zoo.tuning.trended import Trended
from zoo.uncertainty.calibrated import Calibrated

BEST, TRIALS = "best.json", "trials"
FILES = (HISTORY, CONVERGENCE, folder.MODEL, BEST)


@dataclass(frozen=True)
class Tuning(Shown):
    """A finished search. Each field is also a file in `folder`."""

    folder: Path
    best: dict[str, Any]
    history: pd.DataFrame
    model: Calibrated


@with_scheduler
def tune(
    plots: PathLike | pd.DataFrame,
    *,
    out: PathLike | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Tuning:
    """Search one model's settings, and write the history, its figure and the tuned model.

    It takes the arguments of `run`, but uses every feature. After a kill, the same call goes on
    from the finished trials.
    """
    settings = Settings.gather(plots, options)
    if len(settings.models) > 1:
        raise InputError("`zoo tune` searches one model. Name it with --model.")
    if settings.holdout:
        raise InputError(
            "A search would use up the --holdout plots by choosing on them. Give --cv, or use "
            "`zoo run` with --optimizer, which searches on the other plots."
        )
    settings = settings.model_copy(update={"select": False})
    out = Path(out or folder.default_name(plots, "tuning"))
    for name in FILES:
        check_output(out / name, overwrite, settings.input_files)
    with job_limit(jobs):
        plan = Plan.make(plots, settings, validates=False, tune=True)
        check_models(plan, will_map=False)
        ((name, search),) = plan.candidates.items()
        if any((out / TRIALS).glob("*.npz")):
            log.info(f"Trials in {out / TRIALS} that had these inputs are not run again.")
        with keeping_trials(out / TRIALS):
            dated = isinstance(search, Trended)
            (search.estimator if dated else search).set_params(cv=plan.folds)
            model = plan.fit()
    found = model.estimator_.estimator_ if dated else model.estimator_
    history = found.history_
    best = {
        "model": name,
        **summarise_choices(model),
        "search_rmse": found.best_rmse_,
        "cv": plan.folds.scheme,
        "trials": history["state"].value_counts().to_dict(),
    }
    with whole_folder(out, FILES, overwrite, settings.input_files) as draft:
        save(model, draft / folder.MODEL)
        write_choices(draft, model, settings.unit)
        folder.write_json(draft / BEST, best)
    return Tuning(out, best, history, model)
