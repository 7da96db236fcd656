"""Checks for state that comes from a file, before compiled code indexes with it."""

from typing import Any

import numpy as np

from zoo.runtime.errors import InputError


def require(holds: object, problem: str) -> None:
    if not holds:
        raise InputError(f"It is damaged: {problem}. Copy it again, or fit the model anew.")


def require_array(name: str, array: Any, *shape: int | None, kinds: str = "f") -> None:
    """A length of None is any above 0. `kinds` are NumPy's letters."""
    typed = isinstance(array, np.ndarray) and array.dtype.kind in kinds and array.ndim == len(shape)
    # The kernels and LAPACK have no half or extended floats.
    require(typed and array.dtype.char not in "eg", f"the type of {name} is wrong")
    pairs = zip(array.shape, shape, strict=True)
    fits = all(found > 0 if wanted is None else found == wanted for found, wanted in pairs)
    require(fits, f"the shape of {name} is wrong")


def require_places(name: str, places: Any, count: int) -> None:
    """Whole numbers that index something of this length."""
    places = np.asarray(places)
    whole = places.dtype.kind in "iu" or not places.size
    require(whole and ((places >= 0) & (places < count)).all(), f"{name} is out of range")


def are_names(values: Any) -> bool:
    return isinstance(values, list | tuple) and all(isinstance(each, str) for each in values)
