"""Other people's models, stored with skops. Only classes of known packages are rebuilt."""

import importlib
from typing import Any

from zoo.models.registry import registered
from zoo.runtime.errors import InputError, listing

_LIBRARIES = {"sklearn", "xgboost", "lightgbm", "catboost", "zoo"}
# What scikit-learn's own models hold besides classes. A partial's function is checked as well.
_HARMLESS = {
    *["collections.OrderedDict", "collections.defaultdict", "numpy.dtype", "functools.partial"],
    "sklearn.utils.validation.check_array",
    "sklearn.feature_selection._mutual_info.mutual_info_regression",
    "sklearn.feature_selection._univariate_selection.f_regression",
    "sklearn.feature_selection._univariate_selection.r_regression",
}


def full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


def dump(value: Any) -> tuple[bytes, set[str]]:
    """The stored object, and the names in it that loading will have to be told to trust."""
    import skops.io

    try:
        data = skops.io.dumps(value)
    except Exception as error:  # whatever the object's own state code raises
        raise InputError(
            f"{type(value).__name__} cannot be saved ({error}). Keep only numbers, arrays and "
            "estimators in it, or give it get_state and set_state."
        ) from error
    return data, {name for name in skops.io.get_untrusted_types(data=data) if not _known(name)}


def load(data: bytes, trusted: set[str]) -> Any:
    import skops.io

    names = skops.io.get_untrusted_types(data=data)
    if unknown := [name for name in names if name not in trusted and not _known(name)]:
        raise InputError(
            f"The model holds {listing(unknown)}, which no installed plugin provides. Install its "
            "plugin or, for code of your own, pass it: zoo.load(path, trust=[MyRegressor])."
        )
    return skops.io.loads(data, trusted=names)


def _known(name: str) -> bool:
    """Whether this is a class that a tree library or an installed plugin itself defines."""
    module, _, attribute = name.rpartition(".")
    package = module.partition(".")[0]
    plugins = {e.module.partition(".")[0] for entries in registered().values() for e in entries}
    if name in _HARMLESS or package not in _LIBRARIES | plugins or "__main__" in module:
        return name in _HARMLESS
    try:
        found = getattr(importlib.import_module(module), attribute)
    except ImportError, AttributeError:
        return False
    return isinstance(found, type) and found.__module__.partition(".")[0] == package
