"""The parameters that both networks have, resolved and checked."""

from dataclasses import fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from zoo.data.schema import as_classes, has_place, reported_groups
from zoo.runtime.errors import InputError
from zoo.validation.folds import inner_splits
from zoo.validation.splitters import KFold, SpatialBlocks, Split
from zoo_plugins.deep.schedule import Schedule

FOLDS = 5
_LEAST_TRAINED, _SIZEABLE = 0.6, 20
# name: (least, most). Those that are given as ints take whole numbers.
_RANGES: dict[str, tuple[float, float]] = {
    "width": (1, 1024),
    "blocks": (1, 16),
    "levels": (1, 6),
    "members": (1, 32),
    "patch_size": (8, 1024),
    "batch_size": (1, 1_000_000),
    "epochs": (1, 100_000),
    "patience": (1, 100_000),
    "learning_rate": (1e-8, 1.0),
    "weight_decay": (0.0, 100.0),
    "dropout": (0.0, 0.95),
    "zero_share": (0.0, 10.0),
}


def resolved(model: Any, recipe: dict[str, Any]) -> dict[str, Any]:
    """The recipe's settings, but the model's own where it has been given one."""
    settings = dict(recipe)
    for name in recipe.keys() & _RANGES.keys():
        if (given := getattr(model, name, None)) is not None:
            least, most = _RANGES[name]
            whole = isinstance(least, int)
            number: Any = Integral if whole else Real
            if not (isinstance(given, number) and least <= given <= most):
                kind = "a whole number" if whole else "a number"
                raise InputError(
                    f"{name} cannot be {given!r}. Give {kind} from {least:g} to {most:g}."
                )
            settings[name] = type(least)(given)
    return settings


def member_splits(cv: Any, frame: pd.DataFrame, y: np.ndarray, members: int) -> list[Split]:
    """Rows to train on and to stop on. Few members hold out the folds of most typical size."""

    def chosen(folds: Any) -> list[Split]:
        everything = np.arange(len(y))
        splits = inner_splits(folds, frame, y, FOLDS) or [(everything, everything[:0])]
        splits = sorted(splits, key=lambda split: abs(len(split[1]) * FOLDS - len(y)))
        return [splits[member % len(splits)] for member in range(members)]

    splits = chosen(cv)
    if cv is None and _wasteful(splits, frame):
        return chosen(SpatialBlocks(FOLDS) if has_place(frame) else KFold(FOLDS))
    return splits


def _wasteful(splits: list[Split], frame: pd.DataFrame) -> bool:
    """Whether the members train on too few of the rows, or of any sizeable group's."""
    shares = pd.Series(np.bincount(np.concatenate([rows for rows, _ in splits]), None, len(frame)))
    shares /= len(splits)
    if (groups := reported_groups(frame)) is not None:
        by_group = shares.groupby(as_classes(groups)).agg(["mean", "size"])
        if (by_group["mean"][by_group["size"] >= _SIZEABLE] < _LEAST_TRAINED / 2).any():
            return True
    return shares.mean() < _LEAST_TRAINED


def seed_of(model: Any) -> int:
    return int(check_random_state(model.random_state).randint(2**31))


def schedule_of(model: Any, settings: dict[str, Any], seed: int, data: Any) -> Schedule:
    """A checkpoint is named after the settings and the data, so it never serves another fit."""
    checkpoint = None
    if model.checkpoint is not None:
        name = joblib.hash([type(model).__name__, model.recipe, settings, seed, data])
        if (folder := Path(str(model.checkpoint)).expanduser()).is_file():
            raise InputError(f"The checkpoint {folder} is a file. Give a folder.")
        checkpoint = str(folder / f"{name}.npz")
    own = {each.name: settings[each.name] for each in fields(Schedule) if each.name in settings}
    return Schedule(**own, seed=seed, checkpoint=checkpoint)
