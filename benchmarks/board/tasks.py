"""Each task's plots as `zoo run` reads them, and their fixed folds."""

import json
from pathlib import Path

import numpy as np

import zoo
from board.store import TARGET, TEST_FOLD, Store
from zoo.data.plots import read_plots
from zoo.runtime.files import written_whole
from zoo.study.settings import Settings
from zoo.validation.folds import make_folds

FOLDS, MOST_PLOTS = 3, 10_000


def fix_folds(task: Path, store: Store) -> list[int]:
    """The task's folds. They are made once, so a later entrant meets the same ones."""
    name = task.parent.name
    if not (path := store.plots_file(name)).exists():
        settings = _settings(task)
        plots = read_plots(settings.plots, settings)
        rows = np.sort(np.random.default_rng(0).permutation(len(plots.y))[:MOST_PLOTS])
        X, y = plots.X.iloc[rows], plots.y.to_numpy()[rows]
        folds = make_folds(zoo.KNNDM(FOLDS, plots.mapped, plots.crs), X, y)
        tested_in = np.full(len(y), -1)
        for fold, (_, test) in enumerate(folds.splits):
            tested_in[test] = fold
        table = X.assign(**{TARGET: y, TEST_FOLD: tested_in})
        table.attrs = (
            X.attrs
            | {
                "scheme": folds.scheme,
                "classes": [*X.select_dtypes("category")],  # Parquet forgets those that are numbers
                "map": {"rasters": settings.rasters, "dates": settings.dates[-1:]},
            }
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        with written_whole(path) as draft:
            table.to_parquet(draft)
    return sorted({*store.plots(name)[TEST_FOLD]} - {-1})


def _settings(task: Path) -> Settings:
    """Where the rasters lack some of the features, the whole table is the better test."""
    settings, stated = Settings.gather(task.resolve(), {}), json.loads(task.read_bytes())
    if stated.get("raster_features") in (None, stated.get("features")):
        return settings
    table = {key: stated.get(key) or () for key in ("features", "categorical")}
    return settings.overridden(table | {"rasters": (), "dates": (), "mask": None, "zones": None})
