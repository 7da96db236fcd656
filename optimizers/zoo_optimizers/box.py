"""A search space as the unit cube, in which every setting looks alike."""

from typing import Any

import numpy as np

from zoo.models.spaces import Distributions

_ABSENT = object()


class Box:
    """One coordinate for each setting. Every whole number and choice owns a stretch of it."""

    def __init__(self, space: Distributions) -> None:
        self.axes = {name: _Axis(space[name]) for name in sorted(space)}

    def __len__(self) -> int:
        return len(self.axes)

    def settings(self, point: np.ndarray) -> dict[str, Any]:
        pairs = zip(self.axes.items(), point, strict=True)
        return {name: axis.setting(share) for (name, axis), share in pairs}

    def points(self, settings: list[dict[str, Any]]) -> np.ndarray:
        """A row for each set of settings, with NaN for those that it lacks."""
        return np.column_stack(
            [
                axis.locate([each.get(name, _ABSENT) for each in settings])
                for name, axis in self.axes.items()
            ]
        )

    def snapped(self, points: np.ndarray) -> np.ndarray:
        """Points, one a row, moved onto the settings that they stand for."""
        pairs = zip(self.axes.values(), points.T, strict=True)
        return np.column_stack([axis.shares(axis.numbers(shares)) for axis, shares in pairs])

    def spread(self, points: np.ndarray) -> np.ndarray:
        """The points with a column for each choice, so that no two choices are nearer."""
        pairs = zip(self.axes.values(), points.T, strict=True)
        return np.column_stack(
            [
                np.eye(len(axis.choices))[axis.numbers(shares).astype(int)]
                if axis.choices
                else shares
                for axis, shares in pairs
            ]
        )


class _Axis:
    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution
        self.choices = getattr(distribution, "choices", ())
        self.low = getattr(distribution, "low", 0)
        self.high = getattr(distribution, "high", len(self.choices) - 1)
        self.step = getattr(distribution, "step", 1) or 0
        self.log = getattr(distribution, "log", False)
        ends = np.array([self.low - self.step / 2, self.high + self.step / 2])
        self.start, end = np.log(ends) if self.log else ends
        self.length = end - self.start or 1.0

    @property
    def size(self) -> float:
        """How many values it has."""
        return round((self.high - self.low) / self.step) + 1 if self.step else np.inf

    def levels(self, count: int) -> np.ndarray:
        """The shares of about so many values, spread evenly from end to end."""
        if count >= self.size:
            return self.shares(self.low + self.step * np.arange(self.size))
        even = np.linspace(self.shares(self.low), self.shares(self.high), count)
        return np.unique(self.shares(self.numbers(even)))

    def numbers(self, shares: Any) -> Any:
        numbers = self.start + shares * self.length
        if self.log:
            numbers = np.exp(numbers)
        if self.step:
            numbers = self.low + self.step * np.rint((numbers - self.low) / self.step)
        return np.clip(numbers, self.low, self.high)

    def shares(self, numbers: Any) -> Any:
        return ((np.log(numbers) if self.log else numbers) - self.start) / self.length

    def setting(self, share: float) -> Any:
        return self.distribution.to_external_repr(float(self.numbers(share)))

    def locate(self, settings: list[Any]) -> np.ndarray:
        number = self.distribution.to_internal_repr if self.choices else float
        return self.shares(np.array([np.nan if s is _ABSENT else number(s) for s in settings]))
