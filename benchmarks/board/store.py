"""The folder of results. Peers read and write it too, so it needs only pandas."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

LEVEL = 0.9
TARGET, TEST_FOLD = "_target", "_test_fold"


@dataclass(frozen=True)
class Store:
    folder: Path

    def plots_file(self, task: str) -> Path:
        return self.folder / "tasks" / f"{task}.parquet"

    def plots(self, task: str) -> pd.DataFrame:
        """Features, reserved columns, the target, and the fold that tests each plot (or -1)."""
        plots = pd.read_parquet(self.plots_file(task))
        return plots.astype(dict.fromkeys(plots.attrs["classes"], "category"))

    def record_file(self, entrant: str, task: str, fold: int) -> Path:
        return self.folder / "fits" / entrant / f"{task}.{fold}.json"

    def keep(self, entrant: str, task: str, fold: int, **record: Any) -> None:
        path = self.record_file(entrant, task, fold)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps({"entrant": entrant, "task": task, "fold": fold, **record}))
        draft.replace(path)

    def records(self) -> pd.DataFrame:
        paths = sorted(self.folder.glob("fits/*/*.json"))
        return pd.DataFrame([json.loads(path.read_text()) for path in paths])
