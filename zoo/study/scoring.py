"""A study's held-out scores: of its whole procedure, and of the single models beside it."""

import numpy as np
import pandas as pd

from zoo.assessment.by_group import with_group_scores
from zoo.assessment.perturbation import ROBUSTNESS, Perturber
from zoo.assessment.ranking import rank
from zoo.assessment.sensitivity import matched_sets
from zoo.models.adapter import adapt_all
from zoo.runtime.errors import InputError
from zoo.runtime.progress import log
from zoo.study.plan import Plan
from zoo.tuning.best_of import BestOf
from zoo.uncertainty.calibrated import Calibrated
from zoo.validation.folds import make_folds
from zoo.validation.loop import OutOfFold, cross_validate


def perturber_of(plan: Plan) -> Perturber:
    X, settings = plan.plots.X, plan.settings
    sets = matched_sets(settings.feature_sets, X)
    return Perturber(X, plan.y, plan.units, (*ROBUSTNESS, "shuffle"), sets, settings.seed)


def validate_with_rivals(
    plan: Plan, model: Calibrated, scored_as: str, perturber: Perturber
) -> OutOfFold:
    """Score the whole procedure on the outer folds, and each single model beside it."""
    log.info("Validating the choice and the intervals on held-out folds.")
    known = OutOfFold({}, {})
    if isinstance(model.estimator_, BestOf) and _chose_on_the_outer_folds(plan, model):
        known = model.estimator_.validation_
    done = {scored_as, *known.predictions, *known.failures}
    singles = plan.baselines | adapt_all(plan.candidates)
    models = {
        scored_as: plan.calibrated_in_folds,
        **{name: each for name, each in singles.items() if name not in done},
    }
    level, inspectors = plan.settings.level, {scored_as: perturber}
    new = cross_validate(
        models, plan.plots.X, plan.y, plan.folds, level=level, inspectors=inspectors
    )
    if scored_as in new.failures:
        raise InputError(f"The model cannot be validated. {new.failures[scored_as]}")
    predictions, failures = new.predictions | known.predictions, new.failures | known.failures
    return OutOfFold(predictions, failures, new.findings)


def _chose_on_the_outer_folds(plan: Plan, model: Calibrated) -> bool:
    inner, outer = make_folds(model.cv, plan.plots.X, plan.y).splits, plan.folds.splits
    return len(inner) == len(outer) and all(
        np.array_equal(one[0], other[0]) for one, other in zip(inner, outer, strict=True)
    )


def leaderboard_of(plan: Plan, results: OutOfFold) -> pd.DataFrame:
    board = rank(results, plan.folds.scheme, plan.units, plan.settings.level)
    return with_group_scores(board, results.predictions, plan.plots.X, plan.units)
