"""Models by name, from the `zoo.models` entry points of the installed distributions."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from zoo.runtime.errors import InputError, choices, listing

GROUP = "zoo.models"


@cache
def registered() -> dict[str, list[EntryPoint]]:
    """Entry points by name. A name has several only if distributions clash."""
    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=GROUP):
        found.setdefault(entry.name, []).append(entry)
    for entries in found.values():
        # A stranger cannot take a built-in name away.
        entries[:] = [e for e in entries if distribution_of(e) == "carbon-zoo"] or entries
    return found


def distribution_of(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else "unknown"


def model_class(name: str) -> Any:
    entries = registered().get(name)
    if not entries:
        raise InputError(f"No model is named {name!r}. {choices(name, registered())}")
    if len(entries) > 1:
        owners = listing(distribution_of(entry) for entry in entries)
        raise InputError(f"The model {name!r} is registered by {owners}. Uninstall all but one.")
    try:
        return entries[0].load()
    except Exception as error:  # a plugin's import can fail in any way
        raise InputError(
            f"The model {name!r} cannot be loaded ({type(error).__name__}: {error}). Install what "
            f"it needs, or reinstall {distribution_of(entries[0])}."
        ) from error


def create(name: str, **params: Any) -> Any:
    """An unfitted regressor by its registered name, with these parameters."""
    model = model_class(name)()
    known = model.get_params()
    for key in params:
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
