"""For a model whose `params` holds the settings of what it wraps."""

from typing import Any, Self

from sklearn.base import BaseEstimator

PREFIX = "params__"


class InnerParams(BaseEstimator):
    """`set_params`, and so a search, reaches one of them as `params__name`."""

    params: dict[str, Any] | None

    def set_params(self, **params: Any) -> Self:
        inner = {k.removeprefix(PREFIX): params.pop(k) for k in [*params] if k.startswith(PREFIX)}
        super().set_params(**params)
        if inner:
            self.params = (self.params or {}) | inner
        return self
