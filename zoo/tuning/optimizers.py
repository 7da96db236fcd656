"""Optimizers by name, from the `zoo.optimizers` entry points. Each is an Optuna sampler."""

from copy import deepcopy
from inspect import signature
from typing import Any

from zoo.models.registry import OPTIMIZERS, load_plugin
from zoo.models.spaces import Distributions
from zoo.runtime.errors import InputError


def make_sampler(optimizer: Any, space: Distributions, n_trials: int, seed: int | None) -> Any:
    """A new sampler, from a name or as a copy of one.

    An entry point is called with those of `seed`, `n_trials`, `search_space` and `variant` (what
    follows a colon in the name) that its signature has.
    """
    if hasattr(optimizer, "sample_relative") and not isinstance(optimizer, type):
        return deepcopy(optimizer)
    if not isinstance(optimizer, str):
        raise InputError(f"{optimizer!r} is no optimizer. Give a name, or an Optuna sampler.")
    name, _, variant = (part.strip() for part in optimizer.partition(":"))
    factory = load_plugin(name.lower(), OPTIMIZERS)
    wanted = signature(factory).parameters
    if variant and "variant" not in wanted:
        raise InputError(f"The optimizer {name!r} has no variants. Leave out ':{variant}'.")
    known = {"seed": seed, "n_trials": n_trials, "search_space": space, "variant": variant}
    return factory(**{key: value for key, value in known.items() if key in wanted})
