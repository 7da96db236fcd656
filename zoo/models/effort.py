"""What an effort buys."""

from typing import Any

from zoo.runtime.errors import InputError

EFFORTS = ("quick", "standard", "thorough")


def by_effort(given: Any, effort: str, *values: Any) -> Any:
    """`given`, or else the value for a quick, standard or thorough effort."""
    if effort not in EFFORTS:
        raise InputError(f"effort cannot be {effort!r}. Choose 'quick', 'standard' or 'thorough'.")
    return values[EFFORTS.index(effort)] if given is None else given
