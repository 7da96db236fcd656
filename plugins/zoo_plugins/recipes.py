"""The choice between a paper's recipe and the default."""

from zoo.runtime.errors import InputError


def follows_the_paper(recipe: str) -> bool:
    if recipe not in ("default", "paper"):
        raise InputError(f"recipe cannot be {recipe!r}. Choose 'default' or 'paper'.")
    return recipe == "paper"
