"""Finished tasks of a job that may be killed. Run again, it reads their results.

A job is the same steps in the same order each time. A step's name is a hash of its items and of the
step before, so after any difference, as under a time limit, no later record is met.
"""

import os
import pickle
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from typing import Any
from uuid import uuid4

import joblib

from zoo.runtime.files import written_whole


@dataclass
class _Records:
    folder: Path
    last_step: str = ""


_records: ContextVar[_Records | None] = ContextVar("records", default=None)


@contextmanager
def keeping_records(folder: Path | None) -> Iterator[None]:
    """Tasks that this thread starts keep their results in `folder`, or with None nowhere."""
    if folder is not None:
        # Records are pickles, so only those that nobody else could have written are read.
        if folder.exists() and hasattr(os, "getuid") and folder.stat().st_uid != os.getuid():
            shutil.rmtree(folder)
        folder.mkdir(mode=0o700, exist_ok=True)
    token = _records.set(_Records(folder) if folder else None)
    try:
        yield
    finally:
        _records.reset(token)


def fingerprint(*things: Any) -> str:
    """A hash of them. What cannot be hashed gets a name that nothing else has."""
    try:
        return str(joblib.hash(things))
    except Exception:  # pickling raises all kinds
        return uuid4().hex


def installed() -> list[str]:
    return sorted({f"{each.name} {each.version}" for each in distributions()})


def steps_so_far() -> str | None:
    """A name for all that the job has done, if it keeps records."""
    return records.last_step if (records := _records.get()) else None


@dataclass(frozen=True)
class Step:
    """The records of one list of items. Where none are kept, it has none and keeps none."""

    stem: Path | None

    @classmethod
    def next(cls, description: str, items: Sequence[Any]) -> Step:
        if (records := _records.get()) is None:
            return cls(None)
        records.last_step = fingerprint(records.last_step, description, items)
        return cls(records.folder / records.last_step)

    def finished(self, count: int) -> dict[int, Any]:
        results = {}
        for number in range(count) if self.stem else ():
            with suppress(Exception):  # missing, or damaged by a power cut: it is made anew
                results[number] = pickle.loads(Path(f"{self.stem}-{number}").read_bytes())
        return results

    def keep(self, number: int, result: Any) -> None:
        """Text stands for a failure, which may have been the machine's, so it is tried again."""
        if self.stem and not isinstance(result, str):
            with suppress(pickle.PickleError, TypeError, AttributeError):
                data = pickle.dumps(result)
                with written_whole(Path(f"{self.stem}-{number}")) as draft:
                    draft.write_bytes(data)

    def end(self, results: Sequence[Any]) -> None:
        """Later records hold only while the same items fail."""
        failed = [number for number, each in enumerate(results) if isinstance(each, str)]
        if failed and (records := _records.get()):
            records.last_step = fingerprint(records.last_step, failed)


def kept[Result](
    description: str, make: Callable[[], Result], still_there: Callable[[Result], bool]
) -> Result:
    """One step that writes files, which is skipped if its result is recorded and they are there."""
    step = Step.next(description, ())
    if (found := step.finished(1)) and still_there(found[0]):
        return found[0]
    result = make()
    step.keep(0, result)
    return result
