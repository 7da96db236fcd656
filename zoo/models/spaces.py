"""Search spaces: for each setting, the values that a search may try."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from zoo.runtime.errors import InputError

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

# A range is (low, high), (low, high, "log") or (low, high, step), and is of whole numbers if both
# ends are ints. A list holds choices. An Optuna distribution stands for itself.
type Space = Mapping[str, Any]
type Distributions = dict[str, BaseDistribution]


def as_distributions(space: Space) -> Distributions:
    distributions = {}
    for name, values in space.items():
        try:
            distributions[name] = _distribution(values)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The search space of {name!r} cannot be {values!r} ({error}). Give (low, high), "
                "(low, high, 'log'), (low, high, step) or a list of choices."
            ) from error
    return distributions


def holds(distribution: Any, value: Any) -> bool:
    """Whether a search over the distribution could try this value."""
    if hasattr(distribution, "choices"):
        return value in distribution.choices
    if not isinstance(value, Real) or not distribution.low <= value <= distribution.high:
        return False
    return not distribution.step or (value - distribution.low) % distribution.step == 0


def _distribution(values: Any) -> BaseDistribution:
    from optuna import distributions

    if isinstance(values, distributions.BaseDistribution):
        return values
    if isinstance(values, list) and values[2:] == ["log"] and isinstance(values[0], Real):
        values = tuple(values)  # JSON and TOML have no tuples
    if isinstance(values, list | range):
        return distributions.CategoricalDistribution(list(values))
    if not isinstance(values, tuple) or len(values) not in (2, 3):
        raise TypeError("it is neither a range nor a list")
    low, high, *scale = values
    if not (isinstance(low, Real) and isinstance(high, Real)):
        raise TypeError("its ends are not numbers")
    whole = isinstance(low, Integral) and isinstance(high, Integral)
    kind: Any = distributions.IntDistribution if whole else distributions.FloatDistribution
    if scale == ["log"]:
        return kind(low, high, log=True)
    return kind(low, high, step=scale[0]) if scale else kind(low, high)
