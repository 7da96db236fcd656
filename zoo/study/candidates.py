"""The unfitted models that a study's settings ask for."""

from typing import Any

from zoo.models.abilities import ByGroup, is_searchable
from zoo.models.adapter import adapt, adapt_all
from zoo.models.base import FrameRegressor
from zoo.models.registry import create
from zoo.models.spatial import NEEDS_RASTERS, is_spatial
from zoo.runtime.errors import InputError, choices, listing
from zoo.study.settings import Settings
from zoo.tuning.optimizers import make_sampler
from zoo.tuning.selected import Selected
from zoo.tuning.selectors import NEEDS_GROUPS, selector_named, stepwise_by_group
from zoo.tuning.trended import Trended
from zoo.tuning.tuned import EFFORT_TRIALS, INNER_FOLDS, Tuned, searches


def make_candidates(settings: Settings, fits_in_a_row: int, tune: bool) -> dict[str, Any]:
    """Each model by name. `fits_in_a_row` of each share the time limit."""
    params = _params_by_model(settings)
    selects = bool(settings.selector) if settings.select is None else settings.select
    # Choosing among models, and selecting features, each repeat a search in their own folds.
    repeats = (1 + settings.n_folds * (len(params) > 1)) * (1 + INNER_FOLDS * selects)
    asked = {
        "optimizer": settings.optimizer,
        "n_trials": settings.trials,
        "patience": settings.patience,
    }
    search: dict[str, Any] = {key: value for key, value in asked.items() if value is not None}
    tune = tune or bool(search)
    if settings.time_limit:
        search["time_limit"] = settings.time_limit / (fits_in_a_row * repeats * len(params))
    if settings.optimizer:
        make_sampler(settings.optimizer, {}, 1, 0)  # a misspelling should not wait for the data

    models = {}
    for name, own in params.items():
        plain = create(name)
        shared = {"random_state": settings.seed, "effort": settings.effort}
        shared |= search if searches(plain) else {}
        model = create(name, **({k: v for k, v in shared.items() if k in plain.get_params()} | own))
        if tune and is_searchable(model) and not searches(model):
            model = Tuned(
                model, n_trials=EFFORT_TRIALS[settings.effort], random_state=settings.seed
            )
            model.set_params(**search)
        models[name] = model
    if tune and not any(map(searches, models.values())):
        raise InputError(
            f"There is nothing to tune in {listing(models)}. Choose a model that has a search "
            "space, such as 'lightgbm'."
        )
    if selects:
        selector = settings.selector or "rfe"
        if selector_named(selector) is stepwise_by_group and not settings.group:
            raise InputError(NEEDS_GROUPS)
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


def check_needs(candidates: dict[str, Any], settings: Settings) -> bool:
    """Refuse a model that the options cannot serve, and tell whether one is fitted by group."""
    models = {
        k: v for name, each in candidates.items() for k, v in with_needy_members(name, each).items()
    }
    for name, model in models.items():
        if is_spatial(model) and not (settings.rasters and settings.plot_values == "rasters"):
            raise InputError(f"The model {name!r} {NEEDS_RASTERS}")
        if isinstance(model, ByGroup) and not settings.group:
            raise InputError(
                f"The model {name!r} is fitted for each group. Name their column or band with "
                "--group."
            )
    return any(isinstance(model, ByGroup) for model in models.values())


def with_needy_members(name: str, candidate: Any) -> dict[str, FrameRegressor]:
    """A candidate, and those members of a blend that cannot do without groups or rasters."""
    model = innermost(candidate)
    members = model.get_params().get("members")
    members = adapt_all(members) if isinstance(members, str | list | tuple | dict) else {}
    needy = {
        k: each for k, each in members.items() if isinstance(each, ByGroup) or is_spatial(each)
    }
    return needy | {name: model}


def innermost(candidate: Any) -> FrameRegressor:
    model = adapt(candidate)
    while isinstance(model, Tuned | Selected | Trended) and hasattr(model, "estimator"):
        model = adapt(model.estimator)
    return model
