"""The package's exceptions and its one warning."""

import difflib
import re
import warnings
from collections.abc import Callable, Iterable


class ZooError(Exception):
    """The root of every error that the package raises on purpose."""


class InputError(ZooError, ValueError):
    """Bad input. The message names the file, column or band, and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


class ZooWarning(UserWarning):
    """Something about the data or the method that the user should know."""


# A cluster's workers replace it, so that their warnings reach the user.
show_warning: Callable[..., None] = warnings.warn


def warn(message: str) -> None:
    show_warning(without_secrets(message), ZooWarning, stacklevel=3)


def without_secrets(text: str) -> str:
    """Without the password and the query of any URL in it. GDAL also quotes only a URL's end."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(r"""(://[^\s?]*|(?=\?[\w.%-]+=))\?\S*[^\s'".,:;)]""", r"\1", text)


def listing(names: Iterable[object], most: int = 20) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def choices(name: str, known: Iterable[object]) -> str:
    """The end of a message about an unknown name: the likely one, and those there are."""
    names = [str(each) for each in known]
    by_lower_case = {each.lower(): each for each in names}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    guess = f"Did you mean {by_lower_case[close[0]]!r}? " if close else ""
    return f"{guess}Choose from: {listing(names)}."
