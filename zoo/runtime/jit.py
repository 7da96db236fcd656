"""Numba's compiler, which says so when it makes the user wait."""

from typing import Any

import numba
from numba.core import event

from zoo.runtime.progress import log

njit: Any = numba.njit


class _Notice(event.Listener):
    """Numba tells of a function that it compiles, but not of one that it finds in its cache."""

    given = False

    def on_start(self, started: event.Event) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("zoo"):
            self.given = True
            log.info("Compiling code for this machine, which later runs will reuse")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())
