"""Features on the scale that a network learns well from. It is learned in the fold."""

from typing import Any

import numpy as np

# In SDs. A cloud or a saturated cell cannot push an input further than this.
_LIMIT = 4.0


def centres_and_scales(values: np.ndarray) -> np.ndarray:
    """As (2, column), from rows with gaps. A few wild values move neither."""
    found = np.array([[0.0], [1.0]]).repeat(values.shape[1], axis=1)
    for place, column in enumerate(values.T):
        if len(known := column[np.isfinite(column)].astype(float)):
            low, middle, high = np.percentile(known, [5, 50, 95])
            found[:, place] = middle, (high - low) / 3.29 or known.std() or 1.0
    return found.astype(np.float32)


def scaled(values: Any, centres: Any, scales: Any) -> Any:
    """Standardised and softly limited, for arrays and tensors alike."""
    z = ((values - centres) / scales).clip(-1e4, 1e4)
    return z / (1 + z * z * _LIMIT**-2) ** 0.5
