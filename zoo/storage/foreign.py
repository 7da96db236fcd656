"""Other people's models, stored with skops. Only classes of known packages are rebuilt."""

import importlib
import json
from typing import Any

from zoo.models.registry import registered
from zoo.models.stored import require
from zoo.runtime.errors import InputError, listing
from zoo.storage.archive import array_from, unpacked
from zoo.storage.library_arrays import check_objects, check_tree_sizes
from zoo.storage.library_blobs import check_catboost, check_lightgbm, check_xgboost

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

    _check_members(unpacked(data))
    names = skops.io.get_untrusted_types(data=data)
    if unknown := [name for name in names if name not in trusted and not _known(name)]:
        raise InputError(
            f"The model holds {listing(unknown)}, which no installed plugin provides. Install its "
            "plugin or, for code of your own, pass it: zoo.load(path, trust=[MyRegressor])."
        )
    model = skops.io.loads(data, trusted=names)
    check_objects(model)
    return model


def _check_members(members: dict[str, bytes]) -> None:
    """What NumPy and the boosting libraries will read while skops rebuilds the objects."""
    by_id: dict[int, Any] = {}

    def value_of(node: dict[str, Any]) -> Any:
        return array_from(members[node["file"]]) if "file" in node else json.loads(node["content"])

    def check_object(node: dict[str, Any]) -> dict[str, Any]:
        if "__id__" in node and (node.get("is_json") or "file" in node):
            # skops builds only the first value of each id, which has to be the one checked.
            raw = members[node["file"]] if "file" in node else node["content"]
            require(by_id.setdefault(node["__id__"], raw) == raw, "two values share an id")
        if node.get("__loader__") == "TreeNode":
            check_tree_sizes(*map(value_of, node["__reduce__"]["args"]["content"]))
        if node.get("__loader__") != "ObjectNode" or "content" not in node:
            return node
        kind, state = (node["__module__"], node["__class__"]), node["content"].get("content")
        if kind == ("xgboost.core", "Booster"):
            check_xgboost(members[state["handle"]["file"]])
        elif kind == ("lightgbm.basic", "Booster"):
            check_lightgbm(value_of(state["_handle"]))
        elif isinstance(state, dict) and "__model" in state:  # in any subclass of CatBoost's
            check_catboost(members[state["__model"]["file"]])
        return node

    json.loads(members["schema.json"], object_hook=check_object)
    for array in (array_from(data) for name, data in members.items() if name.endswith(".npy")):
        # scikit-learn takes the length of its nodes before it checks their shape.
        require(array.ndim or not array.dtype.names, "a tree's nodes are not a list")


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
