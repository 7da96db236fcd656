"""Models and optimizers by name, from the entry points of the installed distributions."""

import re
from functools import cache
from importlib.metadata import EntryPoint, distributions, entry_points
from typing import Any

from zoo.runtime.errors import InputError, choices, listing

MODELS, OPTIMIZERS = "zoo.models", "zoo.optimizers"


@cache
def registered(group: str = MODELS) -> dict[str, list[EntryPoint]]:
    """Entry points by name. A name has several only if distributions clash."""
    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=group):
        found.setdefault(entry.name, []).append(entry)
    for entries in found.values():
        # A stranger cannot take a built-in name away.
        entries[:] = [e for e in entries if distribution_of(e) == "carbon-zoo"] or entries
    return found


def distribution_of(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else "unknown"


def missing_extra(entry: EntryPoint | None) -> str:
    """What the extras that a plugin declares still need installed, and how; or nothing."""
    if entry is None or entry.dist is None:
        return ""
    for extra in entry.extras:
        for line in entry.dist.requires or ():
            needed = re.fullmatch(rf"([\w.-]+)[^;]*; *extra == .{re.escape(extra)}.", line)
            if needed and not any(distributions(name=needed[1])):
                folder = f"the folder of {distribution_of(entry)}"
                return f"needs {needed[1]}. In {folder}, run: pip install '.[{extra}]'"
    return ""


def load_plugin(name: str, group: str = MODELS) -> Any:
    entries, kind = registered(group).get(name), "model" if group == MODELS else "optimizer"
    if not entries:
        raise InputError(f"No {kind} is named {name!r}. {choices(name, registered(group))}")
    if len(entries) > 1:
        owners = listing(distribution_of(entry) for entry in entries)
        raise InputError(f"The {kind} {name!r} is registered by {owners}. Uninstall all but one.")
    try:
        return entries[0].load()
    except Exception as error:  # a plugin's import can fail in any way
        if lacking := missing_extra(entries[0]):
            raise InputError(f"The {kind} {name!r} {lacking}") from error
        owner, extras = distribution_of(entries[0]), ",".join(entries[0].extras)
        remedy = f"what it needs, or reinstall {owner}"
        if extras and isinstance(error, ImportError):
            remedy = f"{owner} with its extra [{extras}]"
        raise InputError(
            f"The {kind} {name!r} cannot be loaded ({type(error).__name__}: {error}). Install "
            f"{remedy}."
        ) from error


def create(name: str, /, **params: Any) -> Any:
    """An unfitted regressor by its registered name, with these parameters.

    As in `zoo.create("lightgbm", n_estimators=300)`. `list_models` gives the names.
    """
    if lacking := missing_extra(registered().get(name, [None])[0]):
        raise InputError(f"The model {name!r} {lacking}")
    model = load_plugin(name)()
    known = model.get_params()
    for key, value in params.items():
        if isinstance(known.get(key), bool) and isinstance(value, str):  # "no" would count as true
            raise InputError(f"The setting {key!r} cannot be {value!r}. Give true or false.")
        if key not in known:
            raise InputError(f"The model {name!r} has no setting {key!r}. {choices(key, known)}")
    return model.set_params(**params)


def name_of(cls: type) -> str | None:
    """The name under which exactly this class is registered, if it is."""
    package = cls.__module__.partition(".")[0]
    for name, (entry, *_) in registered().items():
        same = entry.attr == cls.__name__ and entry.module.partition(".")[0] == package
        if same and entry.load() is cls:
            return name
    return None
