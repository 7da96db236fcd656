"""What the shell offers for an option's value. Finding out imports no model."""

import re
from collections.abc import Callable

from zoo.models.registry import OPTIMIZERS, registered

FOLD_SCHEMES = ("knndm", "kfold", "loo", "groups", "blocks", "year")


def completer(option: str, metavar: str | None) -> Callable[..., list[str]] | None:
    """Typer keeps those of the offers that begin as the user's word does."""
    if metavar and re.fullmatch(r"[a-z]+(\|[a-z]+)+", metavar):
        return lambda: metavar.split("|")
    named: dict[str, Callable[..., list[str]]] = {
        "models": _models,
        "optimizer": lambda: sorted(registered(OPTIMIZERS)),
        "cv": lambda: [*FOLD_SCHEMES],
    }
    return named.get(option)


def _models(incomplete: str) -> list[str]:
    before, comma, _ = incomplete.rpartition(",")
    return [before + comma + name for name in sorted(registered()) if name not in before.split(",")]
