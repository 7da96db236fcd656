"""The `zoo` command. Heavy libraries load only inside the command that needs them."""

import gc
import logging
import sys
import warnings
from typing import Any

from zoo.cli import (
    change_command,  # noqa: F401 (it adds its command)
    trend_command,  # noqa: F401  (it adds its command)
)
from zoo.cli.analysis_commands import app  # with the commands of both modules
from zoo.cli.prepare import prepare
from zoo.runtime.errors import ZooError, ZooWarning

BAD_INPUT = 2
app.add_typer(prepare, name="prepare")


def main() -> None:
    # Full collections would take a fifth of the time of importing the libraries.
    gc.set_threshold(700, 10, 1000)
    logging.getLogger("zoo").addHandler(_Stderr())
    warnings.simplefilter("always", ZooWarning)
    warnings.showwarning = _WarningPrinter()
    try:
        app(prog_name="zoo")
    except ZooError as error:
        _say(f"Error: {error}")
        sys.exit(BAD_INPUT)
    except OSError as error:
        _say(f"Error: {error}. Check the path, its permissions and the free disk space.")
        sys.exit(1)
    finally:
        gc.freeze()  # nor is one needed on the way out


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(record.getMessage())


class _WarningPrinter:
    """Prints each warning once, without the source line."""

    def __init__(self) -> None:
        self.shown: set[str] = set()

    def __call__(self, message: Warning | str, *details: Any, **more: Any) -> None:
        if str(message) not in self.shown:
            self.shown.add(str(message))
            _say(f"Warning: {message}")


def _say(text: str) -> None:
    # Looked up at each call, since a progress bar swaps the stream to keep lines above itself.
    print(text, file=sys.stderr)
