"""The one figure style. Its colours are safe for colour-blind readers."""

from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.figure import Figure

VALUES, WIDTHS = "viridis", "magma"
INSIDE, OUTSIDE = "#0072b2", "#d55e00"


@contextmanager
def styled_figure(width: float, height: float) -> Iterator[Figure]:
    """A figure of so many inches. It needs no display, and users' text in it stays text."""
    settings = {
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "text.parse_math": False,
    }
    with matplotlib.rc_context(settings):  # type: ignore[arg-type]
        yield Figure((width, height), dpi=140, layout="constrained")


def labelled(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit else name
