"""Finished trials on disk. A search that is run again reads them, and so resumes.

Unlike `runtime.records`, they stay in the user's folder and are met in any order, so they are plain
arrays, not pickles, and no record depends on those before it.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import joblib
import numpy as np

from zoo.runtime.files import whole_file
from zoo.runtime.records import installed

_folder: ContextVar[Path | None] = ContextVar("journal_folder", default=None)


@contextmanager
def keeping_trials(folder: Path) -> Iterator[None]:
    """Searches in this thread keep their finished trials in `folder`, and reuse those there."""
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


@dataclass(frozen=True)
class Journal:
    """A record is named by a hash of all that decided it, so changed inputs never meet old work."""

    folder: Path | None
    data_hash: str

    @classmethod
    def open(cls, *data: Any) -> Journal:
        folder = _folder.get()
        if folder is None:
            return cls(None, "")
        return cls(folder, joblib.hash((data, installed())))

    def read(self, identity: Any) -> dict[str, Any] | None:
        if self.folder:
            # A record that is missing or damaged is made anew.
            unreadable = suppress(OSError, EOFError, ValueError, BadZipFile)
            with unreadable, np.load(self._path(self.folder, identity)) as record:
                return json.loads(str(record["facts"])) | {"predictions": record["predictions"]}
        return None

    def write(self, identity: Any, predictions: np.ndarray, facts: dict[str, Any]) -> None:
        if self.folder:
            with whole_file(self._path(self.folder, identity), overwrite=True) as draft:
                np.savez(draft, facts=json.dumps(facts), predictions=predictions)

    def _path(self, folder: Path, identity: Any) -> Path:
        return folder / f"{joblib.hash((self.data_hash, identity))}.npz"
