"""Progress on stderr: a bar with the time left on a terminal, and a logged line for each step."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    SpinnerColumn,
    TaskProgressColumn,
    TextColumn,
    TimeRemainingColumn,
)

log = logging.getLogger("zoo")
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_hidden: ContextVar[bool] = ContextVar("progress_hidden", default=False)
_SECONDS_BETWEEN_FRAMES = 0.2


@contextmanager
def hidden_progress() -> Iterator[None]:
    token = _hidden.set(True)
    try:
        yield
    finally:
        _hidden.reset(token)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each of `total` steps. Bars nested inside stay hidden."""
    if _hidden.get() or not (stderr.is_terminal or stderr.is_jupyter):
        yield lambda: None
        return
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
    )
    bar = Progress(*columns, console=stderr, transient=True, disable=stderr.is_jupyter)
    step = partial(bar.advance, bar.add_task(description, total=total))
    with (
        bar,
        hidden_progress(),
        _in_notebook(bar, step) if bar.disable else nullcontext(step) as advance,
    ):
        yield advance


@contextmanager
def _in_notebook(bar: Progress, step: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Rich's own live display needs ipywidgets, which many notebooks lack."""
    from IPython.display import display

    output, drawn = display(bar, display_id=True), time.monotonic()

    def advance() -> None:
        nonlocal drawn
        step()
        if time.monotonic() > drawn + _SECONDS_BETWEEN_FRAMES:
            output.update(bar)
            drawn = time.monotonic()

    try:
        yield advance
    finally:
        output.update({"text/plain": ""}, raw=True)


def counted[Item](items: Sequence[Item], description: str) -> Iterator[Item]:
    """The items, with a bar if there are several. A single one's own bars stay visible."""
    if len(items) < 2:
        yield from items
        return
    with progress(description, len(items)) as advance:
        for item in items:
            yield item
            advance()
