"""What the models that search share: their recipes, and the trials that an effort buys."""

from typing import Any

from zoo.runtime.errors import InputError

EFFORTS = ("quick", "standard", "thorough")


def follows_the_paper(recipe: str) -> bool:
    if recipe not in ("default", "paper"):
        raise InputError(f"recipe cannot be {recipe!r}. Choose 'default' or 'paper'.")
    return recipe == "paper"


def by_effort(given: Any, effort: str, *values: Any) -> Any:
    """`given`, or else the value for a quick, standard or thorough effort."""
    if effort not in EFFORTS:
        raise InputError(f"effort cannot be {effort!r}. Choose 'quick', 'standard' or 'thorough'.")
    return values[EFFORTS.index(effort)] if given is None else given
