"""One fold of a search, which keeps what every trial on it would otherwise make again."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.schema import Schema
from zoo.models.encoding import Encoder


@dataclass(frozen=True, eq=False)
class TrialFold:
    """Training rows with their targets, and test rows without."""

    train: pd.DataFrame
    y: np.ndarray
    test: pd.DataFrame
    _made: dict[Hashable, Any] = field(default_factory=dict)

    @cached_property
    def matrices(self) -> tuple[np.ndarray, np.ndarray]:
        """Both, as float32, in the encoding of the training rows."""
        encoder = Encoder.learn(Schema.learn(self.train), self.train)
        return encoder.matrix(self.train, np.float32), encoder.matrix(self.test, np.float32)

    def once[Made](self, key: Hashable, make: Callable[[], Made]) -> Made:
        """What `make` gave for this key the first time: a library's binned data, say."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]
