"""The model file: a zip of a JSON manifest and plain arrays, checked by its own predictions."""

import json
import math
import sys
import warnings
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
from sklearn.exceptions import InconsistentVersionWarning, NotFittedError
from sklearn.utils.validation import check_is_fitted

from zoo.data.scene import Scene, with_rasters
from zoo.data.schema import CELL, Schema
from zoo.data.stack import Stack
from zoo.models.spatial import is_spatial
from zoo.models.stored import require
from zoo.runtime.errors import InputError, ZooError, listing, warn
from zoo.runtime.files import PathLike, existing_file, whole_file
from zoo.storage.archive import checksum, digest, unpacked
from zoo.storage.codec import Reader, Writer
from zoo.storage.foreign import full_name
from zoo.trees import compile_trees
from zoo.uncertainty.calibrated import Calibrated

FORMAT = 2
MANIFEST = "manifest.json"
_CHECK_ROWS = 16
_ALWAYS = ("carbon-zoo", "numpy", "scikit-learn")
_IF_IMPORTED = ("xgboost", "lightgbm", "catboost", "skops", "torch")


def save(model: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a fitted regressor. The file appears only once it has been read back and checked."""
    try:
        check_is_fitted(model)
    except (NotFittedError, TypeError) as error:
        raise InputError(f"Only a fitted model can be saved. {error}") from error
    with whole_file(path, overwrite) as draft:
        with ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            writer = Writer(archive)
            manifest = {
                "format": FORMAT,
                "model": writer.encode(model),
                "check": writer.encode(_check_predictions(model)),
                "versions": library_versions(),
            }
            manifest["checksum"] = checksum_of(manifest, writer.digests)
            archive.writestr(MANIFEST, json.dumps(manifest, indent=1, allow_nan=False))
        _read(draft, str(path), writer.own_classes)


def load(path: PathLike, *, trust: Iterable[Any] = ()) -> Any:
    """Read a model file. No code in the file runs.

    `trust` names classes or functions of your own, not from a plugin, that the model may hold.
    """
    names = {each if isinstance(each, str) else full_name(each) for each in trust}
    return _read(existing_file(path), str(path), names)


def library_versions() -> dict[str, str]:
    imported = {name: sys.modules[name].__version__ for name in _IF_IMPORTED if name in sys.modules}
    return _installed_versions() | imported


@cache
def _installed_versions() -> dict[str, str]:
    return {name: version(name) for name in _ALWAYS}


def checksum_of(manifest: dict[str, Any], digests: dict[str, str]) -> str:
    """Of all that decides a prediction."""
    return checksum([manifest["model"], manifest["check"]], digests)


def _manifest_of(members: dict[str, bytes]) -> dict[str, Any]:
    """Takes the manifest out, once the other members are shown to be those that it lists."""
    require(MANIFEST in members, f"it has no {MANIFEST}, as every model file has")
    manifest = json.loads(members.pop(MANIFEST))
    number = manifest["format"]
    require(type(number) is int and number > 0, "its format is not a number from 1")
    if number > FORMAT:
        raise InputError(
            f"It has format {number}, and this carbon-zoo reads up to {FORMAT}. Upgrade carbon-zoo."
        )
    if "checksum" in manifest:  # files from before 0.5 have none
        found = checksum_of(manifest, {name: digest(data) for name, data in members.items()})
        require(found == manifest["checksum"], "it has changed since it was saved")
    return manifest


def _read(path: Path, label: str, trusted: set[str]) -> Any:
    changes = ""
    try:
        members = unpacked(path)
        manifest, reader = _manifest_of(members), Reader(members, trusted)
        try:
            with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
                model, check = (reader.decode(manifest[key]) for key in ("model", "check"))
        finally:
            changes = _changes(manifest["versions"])
        require(not members, f"{listing(members, 3)} is no part of the model")
        check_is_fitted(model)
        agrees = check is None or np.allclose(
            _outputs(model, check["rows"], check["named"]),
            check["outputs"],
            rtol=1e-5,
            atol=1e-6 * np.nanmax(np.abs(check["outputs"]), initial=0),
            equal_nan=True,
        )
    except ZooError as error:
        raise InputError(f"{label} cannot be loaded. {error} {changes}".strip()) from error
    except MemoryError as error:
        raise InputError(f"{label} does not fit in the free memory. Free some.") from error
    except Exception as error:  # a damaged file can fail in any library that reads a part of it
        raise InputError(
            f"{label} is not a model file, or is damaged ({error}). Copy it again, or make it "
            f"anew with `zoo fit`. {changes}".strip()
        ) from error
    if not agrees:
        raise InputError(
            f"{label} no longer gives the predictions that were saved with it. Install the "
            f"versions that saved it, or fit it again. {changes}".strip()
        )
    if changes:
        warn(f"{label}: {changes}" + (" Its check predictions still agree." if check else ""))
    return model


def _changes(saved: dict[str, str]) -> str:
    """The differences among the libraries that are in use now."""
    changed = [
        f"{name} {saved[name]} (now {current})"
        for name, current in library_versions().items()
        if saved.get(name, current) != current
    ]
    return f"It was saved with {', '.join(changed)}." if changed else ""


def _check_predictions(model: Any) -> dict[str, Any] | None:
    """Made-up rows, so that no plot is disclosed, and what the model predicts for them."""
    schema, named = getattr(model, "schema_", None), hasattr(model, "feature_names_in_")
    if not isinstance(schema, Schema):
        inputs = compile_trees(model)
        names = inputs.feature_names or tuple(f"x{i}" for i in range(inputs.n_features or 0))
        schema, named = Schema(names, {}), inputs.feature_names is not None
    random = np.random.default_rng(0)
    reserved = [name for name in getattr(model, "reserved_columns", ()) if named and name != CELL]
    numeric = [*schema.numeric, *reserved]
    values = 10 ** random.uniform(-2, 4, (len(numeric), _CHECK_ROWS))
    if hasattr(model, "encoder_"):
        medians = model.encoder_.medians[:, None]
        values[: len(medians)] = medians * random.normal(1, 0.2, (len(medians), _CHECK_ROWS))
    rows: dict[str, Any] = dict(zip(numeric, values.tolist(), strict=True))
    for name, labels in schema.categories.items():
        rows[name] = random.choice(labels or [""], _CHECK_ROWS).tolist()
    try:
        return {"rows": rows, "named": named, "outputs": _outputs(model, rows, named)}
    except Exception:  # a stranger's model may accept only its own kind of values
        return None


def _as_raster(rows: pd.DataFrame, bands: Iterable[str]) -> pd.DataFrame:
    """The rows as the cells of a small square raster, which is all that surrounds them."""
    import xarray

    side = math.isqrt(len(rows))
    values = {name: pd.to_numeric(rows[name], errors="coerce").to_numpy(float) for name in bands}
    raster = xarray.Dataset(
        {name: (("y", "x"), band.reshape(side, side)) for name, band in values.items()},
        {"y": np.arange(side) + 0.5, "x": np.arange(side) + 0.5},
    )
    stack = Stack(raster, nodata=["none"])
    return with_rasters(rows.assign(**{CELL: np.arange(len(rows))}), Scene(stack))


def _outputs(model: Any, rows: dict[str, list], named: bool) -> np.ndarray:
    X = pd.DataFrame(rows) if named else pd.DataFrame(rows).to_numpy()
    if is_spatial(model):
        X = _as_raster(X, model.schema_.features)
    if isinstance(model, Calibrated):
        return np.asarray(model.predict_interval(X), float)
    return np.asarray(model.predict(X), float)
