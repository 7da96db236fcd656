"""Finding a column or band by the name that a user typed."""

import unicodedata
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from zoo.runtime.errors import InputError, choices


def loosely(name: str) -> str:
    """What is left of a name without its letter case and its kind of spacing."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_name(name: str | None, available: Iterable[str]) -> str | None:
    """The name as it is spelled among these, in whatever letter case and spacing."""
    alike = [each for each in available if name and loosely(each) == loosely(name)]
    return name if name in alike else next(iter(alike), None)


def match_names(
    patterns: Iterable[str], available: Sequence[str], option: str, owner: str
) -> list[str]:
    """The names that match names or globs, in the patterns' order. Exact matches come first."""
    found: list[str] = []
    exact = set(available)
    for pattern in patterns:
        loose = pattern.casefold()
        matches = (
            [pattern] * (pattern in exact)
            or [name for name in available if loosely(name) == loosely(pattern)]
            or [name for name in available if fnmatchcase(name, pattern)]
            or [name for name in available if fnmatchcase(name.casefold(), loose)]
        )
        if not matches:
            raise InputError(
                f"{option} names {pattern!r}, which is not in {owner}. "
                + choices(pattern, available)
            )
        found += matches
    return list(dict.fromkeys(found))
