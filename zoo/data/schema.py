"""The features of a model by name, and the reserved columns that travel beside them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from zoo.data.names import loosely
from zoo.runtime.errors import InputError, listing

PLACE = ("_x", "_y")
TIME, CLUSTER, GROUP = "_time", "_cluster", "_group"
FOLD = "_fold"  # the folds of the validation around a fit, for its inner folds to follow
SCORED = "_scored"  # False for plots that may train but are never tested
UNMAPPED_GROUP = "_unmapped_group"  # groups that the rasters lack: for reports, not for models
CELL = "_cell"  # on the grid of the rasters that come with X. It saves finding _x and _y there.
SITE = "_site"  # where clusters cross: a number for each cell, which then joins no clusters
RESERVED = (*PLACE, TIME, CLUSTER, GROUP, FOLD, SCORED, UNMAPPED_GROUP, CELL, SITE)
# A composite's count says how the weather was, so it is a feature only if it is named in full.
CLEAR_VIEWS = "clear_views"
MOST_CATEGORIES = 10_000
_FEWEST_IN_A_GROUP, _MOST_GROUPS = 5, 50


def reported_groups(frame: pd.DataFrame) -> pd.Series | None:
    return frame.get(GROUP, frame.get(UNMAPPED_GROUP))


def sizeable_groups(frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """The groups to report on, largest first, with a mask of each one's rows. "all" is renamed."""
    if (groups := reported_groups(frame)) is None:
        return {}
    counts, masks = groups.value_counts(), {}
    for group in counts.index[counts >= _FEWEST_IN_A_GROUP][:_MOST_GROUPS]:
        name = "all (group)" if group == "all" else str(group)
        masks[name] = (groups == group).to_numpy(bool, na_value=False)
    return masks


def has_place(frame: pd.DataFrame) -> bool:
    return set(PLACE) <= set(frame.columns)


def place_of(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """`_x` and `_y`, which every row must have."""
    x, y = frame[list(PLACE)].to_numpy(float).T
    if not np.isfinite(x + y).all():
        raise InputError("Some rows have no value in _x or _y. Leave those rows out.")
    return x, y


def label_of(value: object) -> str:
    """One spelling for a class, whether it comes as 10, 10.0 or "10"."""
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, Real | np.bool_) and float(value).is_integer():
        return str(int(float(value)))
    if isinstance(value, float | np.floating):
        return f"{value:.7g}"
    return str(value).strip()


def as_classes(values: pd.Series | np.ndarray) -> pd.Categorical:
    """Values as classes with text labels, in sorted order."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        classes = pd.Categorical(values)
        codes, found = classes.codes, classes.categories
    else:
        codes, found = pd.factorize(values)
    labels, merged = np.unique(np.array([label_of(v) for v in found], str), return_inverse=True)
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], labels.tolist(), validate=False)


def with_whole_numbers(classes: pd.Categorical) -> pd.Categorical:
    """Labels that are all whole numbers as ints, which is how users' own frames hold them."""
    whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", label) for label in classes.categories)
    return classes.rename_categories(int) if whole else classes


def class_codes(values: pd.Series, labels: Sequence[str]) -> np.ndarray:
    """Each value's place among the labels: -1 if it is missing, and -2 if it is none of them."""
    classes = as_classes(values)
    known = {label: code for code, label in enumerate(labels)}
    codes = [known.get(label, -2) for label in classes.categories]
    if -2 in codes:
        loose = {_loose_label(label): code for label, code in known.items()}
        codes = [known.get(c, loose.get(_loose_label(c), -2)) for c in classes.categories]
    return np.array([*codes, -1])[classes.codes]


def _loose_label(label: str) -> str:
    """A spreadsheet drops the zeros of 007."""
    return re.sub(r"^0+(?=\d+$)", "", loosely(label))


@dataclass(frozen=True)
class Schema:
    """Feature names in training order, and each categorical one's classes, commonest first."""

    features: tuple[str, ...]
    categories: dict[str, tuple[str, ...]]

    @classmethod
    def learn(cls, frame: pd.DataFrame) -> Schema:
        features = tuple(name for name in frame.columns if name not in RESERVED)
        categories = {}
        plain = {name for name, kind in frame.dtypes.items() if kind.kind in "biuf"}
        for name in (name for name in features if name not in plain):
            if frame[name].dtype.kind in "mM":
                raise InputError(f"The feature {name!r} holds dates. Give it as a decimal year.")
            if not is_numeric_dtype(frame[name].infer_objects()):
                classes = as_classes(frame[name])
                counts = np.bincount(classes.codes[classes.codes >= 0])
                seen = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
                if len(seen) > MOST_CATEGORIES:
                    raise InputError(
                        f"The feature {name!r} has {len(seen):,} classes, and the limit is "
                        f"{MOST_CATEGORIES:,}. If it names the plots, put it in --exclude; if it "
                        "is measured, take it out of --categorical."
                    )
                categories[name] = tuple(classes.categories[seen])
        return cls(features, categories)

    @property
    def numeric(self) -> list[str]:
        return [name for name in self.features if name not in self.categories]

    def require(self, frame: pd.DataFrame) -> None:
        if absent := [name for name in self.features if name not in frame.columns]:
            raise InputError(
                f"The model needs the feature {listing(absent)}, but the input has only "
                f"{listing(frame.columns)}. Add or rename that column."
            )

    def numbers(self, frame: pd.DataFrame, dtype: type | None = None) -> np.ndarray:
        """The numeric features as (row, feature), without a copy where the frame allows it."""
        names = self.numeric
        leading = list(frame.columns[: len(names)]) == names
        columns = frame.iloc[:, : len(names)] if leading else frame[names]
        if dtype is None:
            dtype = np.float32 if (columns.dtypes == np.float32).all() else np.float64
        plain = all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in columns.dtypes)
        try:
            with np.errstate(over="ignore"):
                return columns.to_numpy(dtype) if plain else columns.astype(dtype).to_numpy()
        except (TypeError, ValueError) as error:
            text = [name for name in names if not is_numeric_dtype(columns[name])]
            raise InputError(
                f"The feature {listing(text)} was a number in training, and now is not ({error})."
            ) from error

    def codes(self, frame: pd.DataFrame, name: str) -> np.ndarray:
        return class_codes(frame[name], self.categories[name])

    def usable(self, frame: pd.DataFrame, missing: str) -> np.ndarray:
        """Rows that have every feature (`drop`), or any feature (`predict`)."""
        present = np.isfinite(self.numbers(frame)).T
        classes = [frame[name].notna().to_numpy() for name in self.categories]
        if missing == "drop":
            return np.logical_and.reduce([present.all(axis=0), *classes])
        return np.logical_or.reduce([present.any(axis=0), *classes]) | (not self.features)

    def unseen(self, frame: pd.DataFrame) -> np.ndarray:
        """Rows with a class that training never saw."""
        flags = [self.codes(frame, name) == -2 for name in self.categories]
        return np.logical_or.reduce([np.zeros(len(frame), bool), *flags])
