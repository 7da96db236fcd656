"""From features with gaps and classes to a complete numeric matrix, learned in the fold."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from zoo.data.schema import Schema

# Rarer classes share the all-zero code, as unseen ones do.
MOST_CLASSES = 64


@dataclass(frozen=True, eq=False)
class Encoder:
    """Columns: the numeric features, a gap marker for those with gaps, then one for each class.

    Attributes
    ----------
    medians
        What fills each numeric feature's gaps.
    marked
        The places, among the numeric features, of those that had gaps in training.
    """

    schema: Schema
    medians: np.ndarray
    marked: np.ndarray

    @classmethod
    def learn(cls, schema: Schema, frame: pd.DataFrame) -> Encoder:
        columns = schema.numbers(frame, np.float64).T
        present = np.isfinite(columns)
        marked = np.flatnonzero(~present.all(axis=1))
        medians = np.median(np.where(present, columns, 0), axis=1)
        for place in marked[present[marked].any(axis=1)]:
            medians[place] = np.median(columns[place, present[place]])
        return cls(schema, medians, marked)

    @property
    def names(self) -> list[str]:
        numeric = self.schema.numeric
        return [
            *numeric,
            *(f"{numeric[place]}_missing" for place in self.marked),
            *(
                f"{name}={label}"
                for name, labels in self.schema.categories.items()
                for label in labels[:MOST_CLASSES]
            ),
        ]

    @property
    def sources(self) -> list[str]:
        """The feature that each column comes from."""
        numeric, classes = self.schema.numeric, self.schema.categories.items()
        marked = [numeric[place] for place in self.marked]
        return [
            *numeric,
            *marked,
            *(name for name, labels in classes for _ in labels[:MOST_CLASSES]),
        ]

    def matrix(self, frame: pd.DataFrame, dtype: type | None, spare: int = 0) -> np.ndarray:
        """The encoded rows, with `spare` unset columns at the end for the caller to fill."""
        numbers = self.schema.numbers(frame, dtype)
        present = np.isfinite(numbers)
        complete, count, width = present.all(), numbers.shape[1], len(self.names) + spare
        if complete and width == count and width:
            return numbers
        matrix = np.zeros((len(frame), max(width, 1)), numbers.dtype, order="F")
        matrix[:, :count] = numbers if complete else np.where(present, numbers, self.medians)
        matrix[:, count : count + len(self.marked)] = ~present[:, self.marked]
        column = count + len(self.marked)
        for name, labels in self.schema.categories.items():
            codes = self.schema.codes(frame, name)
            for code in range(min(len(labels), MOST_CLASSES)):
                matrix[:, column] = codes == code
                column += 1
        return matrix
