"""Models as JSON and plain arrays. Decoding builds only listed or registered classes."""

import io
import os
from collections.abc import Iterable
from dataclasses import fields
from importlib import import_module
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from zoo.data.schema import Schema
from zoo.models.abilities import Storable
from zoo.models.adapter import Adapted
from zoo.models.drift import Drift
from zoo.models.encoding import Encoder
from zoo.models.registry import load_plugin, name_of
from zoo.models.stored import require
from zoo.models.time_curves import Curves
from zoo.models.trend import Trend
from zoo.storage import foreign
from zoo.storage.archive import array_from, digest
from zoo.storage.checks import checked
from zoo.trees import Forest
from zoo.tuning.best_of import BestOf
from zoo.tuning.selected import Selected
from zoo.tuning.trended import Trended
from zoo.tuning.tuned import Tuned
from zoo.uncertainty.applicability import Applicability
from zoo.uncertainty.calibrated import Calibrated
from zoo.uncertainty.kriging import Kriging
from zoo.uncertainty.scale import ErrorScale
from zoo.validation import knndm, splitters

# The keys are part of the file format: classes may move or be renamed, but these stay.
_RECORDS = {
    "Applicability": Applicability,
    "Curves": Curves,
    "Drift": Drift,
    "Encoder": Encoder,
    "ErrorScale": ErrorScale,
    "Forest": Forest,
    "GroupFolds": splitters.GroupFolds,
    "InnerFolds": knndm.InnerFolds,
    "KFold": splitters.KFold,
    "KNNDM": knndm.KNNDM,
    "Kriging": Kriging,
    "LeaveOneOut": splitters.LeaveOneOut,
    "LeaveOneYearOut": splitters.LeaveOneYearOut,
    "Schema": Schema,
    "SpatialBlocks": splitters.SpatialBlocks,
    "Trend": Trend,
}
_WRAPPERS = {
    "Adapted": Adapted,
    "BestOf": BestOf,
    "Calibrated": Calibrated,
    "Selected": Selected,
    "Trended": Trended,
    "Tuned": Tuned,
}
_KEYS = {cls: key for key, cls in (_RECORDS | _WRAPPERS).items()}


def _distributions() -> Any:
    return import_module("optuna.distributions")  # few models need it


class Writer:
    """Turns a value into JSON, and puts its arrays and foreign objects into the archive."""

    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        self.own_classes: set[str] = set()
        self.digests: dict[str, str] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not np.isfinite(value):
            return {"float": str(value)}
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) is list:
            return [self.encode(each) for each in value]
        if type(value) is tuple:
            return {"tuple": self.encode(list(value))}
        if type(value) is dict:
            return {"dict": [[self.encode(k), self.encode(v)] for k, v in value.items()]}
        if isinstance(value, np.ndarray):
            return self._array(value)
        if type(value) is pd.DataFrame:
            return {"table": self.encode(value.to_dict("list"))}
        if type(value) is pd.Series:
            return {"series": self.encode(value.to_dict()), "name": value.name}
        if type(value).__module__ == "optuna.distributions":
            return {"distribution": _distributions().distribution_to_json(value)}
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, range):
            return self.encode(list(value))
        if hasattr(value, "to_wkt"):
            return value.to_wkt()
        key = _KEYS.get(type(value))
        if key in _RECORDS:
            content = {field.name: getattr(value, field.name) for field in fields(value)}
            return {"record": key, "fields": self._each(content)}
        if isinstance(value, Storable) and (name := key or name_of(type(value))):
            params = value.get_params(deep=False)  # type: ignore[attr-defined]
            if type(params.get("cv")) not in (*_KEYS, int, str, type(None)):
                params["cv"] = None  # other folds belong to the training rows, or are code
            if hasattr(params.get("optimizer"), "sample_relative"):  # a sampler is code too
                params["optimizer"] = type(params["optimizer"]).__name__
            fitted = any(attribute.endswith("_") for attribute in vars(value))
            return {
                "wrapper" if key else "model": name,
                "params": self._each(params),
                "state": self._each(value.get_state()) if fitted else None,
            }
        data, own_classes = foreign.dump(value)
        self.own_classes |= own_classes
        return {"skops": self._member("skops", data)}

    def _each(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.encode(value) for name, value in values.items()}

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        if array.dtype == object:
            return {"objects": self.encode(array.tolist())}
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        return {"array": self._member("npy", buffer.getvalue())}

    def _member(self, suffix: str, data: bytes) -> str:
        name = f"parts/{len(self.archive.filelist)}.{suffix}"
        self.archive.writestr(name, data)
        self.digests[name] = digest(data)
        return name


class Reader:
    """The reverse of `Writer`. It takes each member out of `members` as it reads it."""

    def __init__(self, members: dict[str, bytes], trusted: Iterable[str]) -> None:
        self.members = members
        self.trusted = set(trusted)

    def decode(self, node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list():
                return [self.decode(each) for each in node]
            case {"float": text}:
                return float(text)
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"objects": items}:
                return np.array(self.decode(items), dtype=object)
            case {"table": columns}:
                return pd.DataFrame(self.decode(columns))
            case {"series": values, "name": name}:
                return pd.Series(self.decode(values), name=name)
            case {"distribution": text}:
                return _distributions().json_to_distribution(text)
            case {"array": member}:
                return array_from(self._take(member))
            case {"record": key, "fields": content}:
                return checked(_RECORDS[key](**self._each(content)))
            case {"wrapper": key}:
                return self._model(_WRAPPERS[key], node)
            case {"model": name}:
                return self._model(load_plugin(name), node)
            case {"skops": member}:
                return foreign.load(self._take(member), self.trusted)
        raise ValueError("it holds an unknown kind of value")

    def _take(self, member: str) -> bytes:
        require(member in self.members, f"{member} is missing")
        return self.members.pop(member)

    def _each(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(node) for name, node in nodes.items()}

    def _model(self, cls: Any, node: dict[str, Any]) -> Any:
        model = cls(**self._each(node["params"]))
        if node["state"] is None:
            return model
        model.set_state(self._each(node["state"]))
        return checked(model)
