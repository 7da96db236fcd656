"""Hard zeros: cells whose land cover rules biomass out, as more labels to train on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from zoo.data.sampling import sample_cells
from zoo.data.scene import open_scene
from zoo.runtime.errors import InputError, listing

_MOST_CANDIDATES = 500_000


def zero_cells(
    zeros: Any, rasters: Any, labelled: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Up to so many random cells of those classes that have no label of their own."""
    band, classes = _parsed(zeros)
    with open_scene(rasters, [band], [band]) as scene:
        size = scene.grid.height * scene.grid.width
        cells = random.choice(size, min(size, _MOST_CANDIDATES), replace=False)
        cells = cells[np.isin(sample_cells(scene.stack, cells)[0][:, scene.place(band)], classes)]
    if not len(cells):
        shown = listing(f"{each:g}" for each in classes)
        raise InputError(f"zeros names {shown}, but no cell of {band!r} has that. Check the codes.")
    return cells[~np.isin(cells, labelled)][:count]


def _parsed(zeros: Any) -> tuple[str, list[float]]:
    try:
        if isinstance(zeros, Mapping):
            ((band, classes),) = zeros.items()
            return str(band), np.atleast_1d(classes).astype(float).tolist()
        band, classes = zeros.rsplit("=", 1)
        return band.strip(), [float(each) for each in classes.split(",")]
    except AttributeError, TypeError, ValueError:
        raise InputError(
            f"zeros cannot be {zeros!r}. Give a band and its classes, such as worldcover=50,60,80."
        ) from None
