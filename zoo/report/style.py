"""The one figure style. Its colours are safe for colour-blind readers."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

VALUES, WIDTHS, DIFFERENCES = "viridis", "magma", "PuOr_r"
# Okabe and Ito's palette.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
INSIDE, OUTSIDE, GREY = *COLOURS[:2], "0.55"


class NotebookFigure(Figure):
    """A notebook shows a plain Figure only once pyplot has started, which ours never need."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue(), {"width": round(100 * self.get_figwidth())}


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
        yield NotebookFigure((width, height), dpi=140, layout="constrained")


@contextmanager
def rows_figure(names: Iterable[str]) -> Iterator[tuple[Figure, Axes]]:
    """Axes with a labelled row for each name, the first at the top."""
    labels = [short(name) for name in names]
    with styled_figure(5.6, 1.3 + 0.22 * max(len(labels), 4)) as figure:
        axes = figure.subplots()
        axes.set_yticks(range(len(labels)), labels)
        axes.set_ylim(len(labels) - 0.4, -0.6)
        yield figure, axes


def short(name: object, most: int = 26) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def labelled(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit else name
