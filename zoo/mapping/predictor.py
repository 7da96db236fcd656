"""Any fitted regressor as mapping sees it: what it needs, and what it gives."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from zoo.assessment.bootstrap import Bootstrapped
from zoo.data.ground import parse_crs
from zoo.data.names import find_name
from zoo.data.nodata import Nodata
from zoo.data.schema import CELL, GROUP, PLACE, RESERVED, TIME, Schema, class_codes, label_of
from zoo.models.abilities import ReadsReserved
from zoo.models.adapter import fast_predictor
from zoo.models.base import FrameRegressor
from zoo.models.classes import respelled, training_classes
from zoo.models.parts import bayesian_core, simple_parts, unclipped
from zoo.models.posterior import CREDIBLE_COLUMNS
from zoo.models.spatial import halo_of
from zoo.runtime.errors import InputError, ZooError, choices, listing, warn
from zoo.storage.model_file import load
from zoo.uncertainty.applicability import APPLICABILITY_COLUMNS
from zoo.uncertainty.calibrated import SD, Calibrated
from zoo.validation.loop import INTERVAL_COLUMNS


class Predictor:
    """A fitted model, or a model file, ready for blocks of pixels or rows of a table.

    Attributes
    ----------
    inputs
        After `bind`: for each of the model's columns, the band or table column that gives it.
    categorical
        Those of the model's columns that hold classes.
    outputs
        The names of the rows that `predict` returns.
    """

    def __init__(self, model: Any, missing: str | None, applicability: bool = False) -> None:
        self._file = model if isinstance(model, str | os.PathLike) else None
        self.model = model if self._file is None else load(self._file)
        try:
            check_is_fitted(self.model)
        except (NotFittedError, TypeError) as error:
            raise InputError(f"The model is not a fitted regressor. {error}") from error
        if missing not in (None, "drop", "predict"):
            raise InputError(f"missing cannot be {missing!r}. Choose 'drop' or 'predict'.")
        self.outputs: tuple[str, ...] = ("prediction",)
        original = self.model
        if isinstance(self.model, Bootstrapped):
            self.outputs, original = self.model.spread_names, self.model.estimator_
        elif isinstance(self.model, Calibrated):
            self.outputs = INTERVAL_COLUMNS
            if applicability and self.model.applicability_:
                self.outputs += APPLICABILITY_COLUMNS
            if bayesian_core(self.model):
                self.outputs += CREDIBLE_COLUMNS
            if self.model.gives_sd:
                self.outputs += (SD,)
        self._original, calibrated = original, isinstance(original, Calibrated)
        self.missing = original.missing if calibrated else missing or "drop"
        if missing not in (None, self.missing):
            raise InputError(
                f"The model was calibrated with missing={self.missing!r}, and keeps to that. Fit "
                f"it with missing={missing!r} instead."
            )
        self.metadata = (original.metadata or {}) if calibrated else {}
        self.fills = Nodata.parse(self.metadata.get("nodata", ()))  # as declared in training
        crs = (calibrated and original.crs) or getattr(original, "crs_", None)
        self.crs = parse_crs(crs) if crs else None

    @property
    def features(self) -> list[str]:
        """The names that the model shows before it is bound."""
        return list(getattr(self._original, "feature_names_in_", ()))

    def bind(
        self,
        available: Sequence[str],
        rows: int,
        features: Sequence[str],
        categorical: Sequence[str],
    ) -> None:
        """Match the model's features to an input's names, and pick the route for so many rows."""
        model = self.model
        if isinstance(model, FrameRegressor):
            self._compiled, self._named = None, hasattr(model, "feature_names_in_")
            self.schema, names = model.schema_, model.schema_.features
            count = len(names)
        else:
            self._compiled = fast_predictor(model, rows=rows)
            self._named = self._compiled.feature_names is not None
            names, count = self._compiled.feature_names or (), self._compiled.n_features or 0
        declared = model.reserved_columns if isinstance(model, ReadsReserved) else ()
        reserved = {*declared, *names} & set(RESERVED) if self._named else set()
        self.needs_place, self.needs_time = bool(reserved & set(PLACE)), TIME in reserved
        # Intervals are wider at a date without plots, whether or not the model uses dates.
        self.takes_time = self.needs_time or getattr(model, "days_", None) is not None
        self.needs_rasters = CELL in reserved
        self.halo = halo_of(self._original) if self.needs_rasters else 0
        if self.needs_place and self.crs is None:
            warn(
                "The model uses location, but the CRS of its _x and _y is unknown, so it gets the "
                "input's coordinates as they are. To state it, fit zoo.Calibrated(model, crs=...)."
            )

        if self._named:
            # LightGBM records spaces in names as underscores.
            spelled = {name.replace(" ", "_"): name for name in available}
            self.inputs = {
                name: name if name in available else spelled.get(name, name)
                for name in names
                if name not in RESERVED
            }
        else:
            sources = _in_order(features, available, count)
            self.inputs = {f"x{place}": source for place, source in enumerate(sources)}
        if self._compiled is not None:
            known = training_classes(model)
            self._classes = {
                name: known.get(name, [])
                for name, source in self.inputs.items()
                if name in known or source in categorical
            }
            labels = {name: tuple(map(label_of, each)) for name, each in self._classes.items()}
            self.schema = Schema(tuple(self.inputs), labels)
        self.categorical = list(self.schema.categories)
        self._groups: Sequence[str] = ()
        if GROUP in reserved:
            self._bind_groups(available)

    def _bind_groups(self, available: Sequence[str]) -> None:
        source = self.metadata.get("group", GROUP)
        found = find_name(source, available)
        parts = simple_parts(unclipped(self._original)[0])
        readers = [p for p in parts if GROUP in getattr(p.model, "reserved_columns", ())]
        if found is None and readers and all(part.member for part in readers):
            warn(
                f"The input has no {source!r}, so the part of the blend that uses groups predicts "
                "for an unknown one. Add it for better predictions and narrower intervals."
            )
            return
        if found is None:
            raise InputError(
                f"The input has no {source!r}, which holds the model's groups. Add that column or "
                f"band, left empty where the group is unknown. {choices(source, available)}"
            )
        self.inputs[GROUP] = found
        self.categorical.append(GROUP)
        self._groups = [label for part in readers for label in getattr(part.model, "groups_", ())]

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        """Values as (output, row), for rows that all have the features they need."""
        try:
            return self._predict(frame)
        except ZooError, MemoryError, OSError:
            raise
        except Exception as error:  # loading cannot try every path through a model
            if self._file is None:
                raise
            raise InputError(
                f"The model in {self._file} cannot predict ({type(error).__name__}: {error}). If "
                "the file was edited, fit the model anew."
            ) from error

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        if isinstance(self.model, Bootstrapped):
            return self.model.predict_spread(self._ordered(frame)).to_numpy().T
        if isinstance(self.model, Calibrated):
            parts = [self.model.predict_interval(self._ordered(frame), sd=SD in self.outputs)]
            if APPLICABILITY_COLUMNS[0] in self.outputs:
                parts.append(self.model.predict_applicability(self._ordered(frame)))
            if CREDIBLE_COLUMNS[0] in self.outputs:
                parts.append(self.model.predict_credible(self._ordered(frame)))
            columns = {name: part[name].to_numpy() for part in parts for name in part}
            return np.array([columns[name] for name in self.outputs])
        if self._compiled is None:
            return self.model.predict(self._ordered(frame)).reshape(1, -1)
        classes = {name: respelled(frame[name], known) for name, known in self._classes.items()}
        try:
            predicted = self._compiled.predict(self._ordered(frame.assign(**classes)))
        except ZooError, MemoryError:
            raise
        except Exception as error:  # each library has errors of its own
            unseen = self.count_unseen(frame)
            remedy = "If it takes some features as classes, name them in categorical=[...]."
            if unseen:
                remedy = f"It was not trained on {listing(unseen)}. Mask those, or train on them."
            raise InputError(f"The model refuses the input ({error}). {remedy}") from error
        if predicted.size != len(frame):
            raise InputError("The model predicts several targets. Map one model for each.")
        return predicted.reshape(1, -1)

    def count_unseen(self, frame: pd.DataFrame) -> Counter[str]:
        """Rows for each class that training never saw, by names like `landcover=3`."""
        counts: Counter[str] = Counter()
        known = {**self.schema.categories, GROUP: [*dict.fromkeys(self._groups)]}
        for name in (name for name, labels in known.items() if labels):
            unseen = frame[name][class_codes(frame[name], known[name]) == -2].value_counts()
            shown = self.inputs[GROUP] if name == GROUP else name
            counts |= Counter({f"{shown}={label}": int(n) for label, n in unseen.items() if n})
        return counts

    def warn_of_unseen(self, counts: Counter[str], noun: str) -> None:
        if counts:
            classes = ", ".join(
                f"{name} ({count} {noun})" for name, count in counts.most_common(10)
            )
            wide = " Their intervals are wider." if "upper" in self.outputs else ""
            warn(f"No plot had these classes, so their predictions are guesses: {classes}.{wide}")

    def _ordered(self, frame: pd.DataFrame) -> pd.DataFrame | np.ndarray:
        if self._named:
            return frame
        frame = frame[list(self.inputs)]
        return frame if self._compiled is None else frame.to_numpy()


def _in_order(features: Sequence[str], available: Sequence[str], count: int) -> Sequence[str]:
    """The inputs of a model that was fitted without names."""
    names = features or available
    if count and len(names) != count:
        raise InputError(
            f"The model was fitted on {count} columns without names, and the input has "
            f"{listing(names)}. Give its {count} features, in order, as features=[...]."
        )
    if not features and len(names) > 1:
        warn(
            f"The model was fitted without feature names, so it takes {listing(names)} in that "
            "order. Fit it on a DataFrame, or pass features=[...]."
        )
    return names
