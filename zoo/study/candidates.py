"""The unfitted models that a study's settings ask for."""

from typing import Any

from zoo.models.abilities import Searchable
from zoo.models.registry import create
from zoo.runtime.errors import InputError, choices, listing
from zoo.study.settings import Settings
from zoo.tuning.optimizers import make_sampler
from zoo.tuning.selected import Selected
from zoo.tuning.selectors import selector_named
from zoo.tuning.tuned import Tuned, searches

# A search's trials by effort, for a model that has no recipe of its own.
EFFORT_TRIALS = {"quick": 12, "standard": 40, "thorough": 120}


def make_candidates(settings: Settings, fits_in_a_row: int, tune: bool) -> dict[str, Any]:
    """Each model by name. `fits_in_a_row` of each share the time limit."""
    params = _params_by_model(settings)
    limit = settings.time_limit and settings.time_limit / (fits_in_a_row * len(params))
    asked = {
        "optimizer": settings.optimizer,
        "n_trials": settings.trials,
        "patience": settings.patience,
    }
    search = {key: value for key, value in asked.items() if value is not None}
    tune = tune or bool(search)
    if settings.optimizer:
        make_sampler(settings.optimizer, {}, 1, 0)  # a misspelling should not wait for the data
    shared = {
        "random_state": settings.seed,
        "effort": settings.effort,
        "time_limit": limit,
        **search,
    }

    models = {}
    for name, own in params.items():
        takes = create(name).get_params()
        model = create(name, **({k: v for k, v in shared.items() if k in takes} | own))
        if tune and isinstance(model, Searchable) and not searches(model):
            model = Tuned(model, n_trials=EFFORT_TRIALS[settings.effort], time_limit=limit)
            model.set_params(random_state=settings.seed, **search)
        models[name] = model
    if tune and not any(map(searches, models.values())):
        raise InputError(
            f"There is nothing to tune in {listing(models)}. Choose a model that has a search "
            "space, such as 'lightgbm'."
        )
    if settings.select or settings.selector:
        selector_named(selector := settings.selector or "rfe")
        return {
            name: Selected(model, selector=selector, random_state=settings.seed)
            for name, model in models.items()
        }
    return models


def _params_by_model(settings: Settings) -> dict[str, dict[str, Any]]:
    """The `--set` values: `key` for all models, or `model.key` for just that one."""
    params: dict[str, dict[str, Any]] = {name: {} for name in settings.models}
    for key, value in settings.params.items():
        owner, _, setting = key.rpartition(".")
        if owner and owner not in params:
            raise InputError(f"--set {key} names no model of this study. {choices(owner, params)}")
        for name in [owner] if owner else params:
            params[name][setting] = None if value == "none" else value
    return params
