"""Finished trials on disk. A search that is run again reads them, and so resumes."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from zoo.runtime.files import whole_file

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
    def open(cls, *data: Any) -> "Journal":
        folder = _folder.get()
        return cls(folder, joblib.hash((data, version("carbon-zoo"))) if folder else "")

    def read(self, identity: Any) -> dict[str, Any] | None:
        if not (self.folder and (path := self._path(self.folder, identity)).exists()):
            return None
        with np.load(path) as record:
            return json.loads(str(record["facts"])) | {"predictions": record["predictions"]}

    def write(self, identity: Any, predictions: np.ndarray, facts: dict[str, Any]) -> None:
        if self.folder:
            with whole_file(self._path(self.folder, identity), overwrite=True) as draft:
                np.savez(draft, facts=json.dumps(facts), predictions=predictions)

    def _path(self, folder: Path, identity: Any) -> Path:
        return folder / f"{joblib.hash((self.data_hash, identity))}.npz"
