"""How often the interval of a change holds the truth, on simulated landscapes.

python benchmarks/change_coverage.py [RUNS] [MODEL] [CASE]...
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from joblib import Parallel, delayed

import zoo
from zoo.runtime.threads import job_limit
from zoo.study.changes import change_between
from zoo.study.opening import write_maps
from zoo.study.plan import Plan
from zoo.study.settings import Settings
from zoo.study.totals import evidence_of, study_zones

YEARS = (2014, 2024)
MODES = ["growth", "cover_loss", "expansion", "forest_loss", "remainder"]
# name: (whether the forest changes, whether plots are remeasured, the years with plots)
CASES = {
    "change, plots remeasured": (True, True, YEARS),
    "change, new plots": (True, False, YEARS),
    "change, plots of one date": (True, True, YEARS[:1]),
    "no change, plots remeasured": (False, True, YEARS),
    "no change, new plots": (False, False, YEARS),
}


def read(path):
    with rasterio.open(path) as dataset:
        return dataset.read(1).astype(float)


def one_run(changes, remeasured, visits, model, seed):
    """The steps of `zoo run` that lead to its change.csv, without validation and report."""
    warnings.simplefilter("ignore", zoo.ZooWarning)
    with tempfile.TemporaryDirectory() as name, job_limit(1):
        folder = Path(name)
        zoo.simulate_years(
            folder, YEARS, size=150, changes=changes, remeasured=remeasured, seed=seed
        )
        plots = pd.read_csv(folder / "plots.csv").query("year in @visits")
        settings = Settings.checked(
            **{"target": "agb", "unit": "Mg/ha", "crs": "EPSG:32633", "time": "year"},
            **{"rasters": folder / "predictors_{year}.tif", "cover": folder / "cover_{year}.tif"},
            **{"zones": folder / "districts.tif", "models": model, "effort": "quick", "seed": seed},
        )
        plan = Plan.make(plots, settings)
        fitted = plan.fit()
        maps, evidence = write_maps(plan, fitted, folder), evidence_of(plan, fitted, None)
        zones, path = study_zones(settings), folder / "change.tif"
        result = change_between(
            [str(maps.path)],
            plan.dates,
            plan.settings,
            zones,
            path,
            evidence,
            impact=["1", "5", "9"],
        )
        before, after = (
            0.47 * read(folder / f"truth_{year}.tif") * read(folder / f"cover_{year}.tif") / 100
            for year in YEARS
        )
        districts, change = read(folder / "districts.tif"), after - before
    truth = np.array([change.mean(), *(change[districts == zone].mean() for zone in range(1, 10))])
    table, effect = result.table, result.comparison.iloc[2]
    held = (table["change_mean_lower"] <= truth) & (truth <= table["change_mean_upper"])
    impact = np.isin(districts, [1, 5, 9])
    true_effect = change[impact].mean() - change[~impact].mean()
    return {
        "whole held": held[0],
        "zones held": held[1:].mean(),
        "effect held": effect["change_mean_lower"] <= true_effect <= effect["change_mean_upper"],
        "change claimed": bool(table["significant"][0]),
        "true change": truth[0],
        "mapped change": table["change_mean"][0],
        "width": table["change_mean_upper"][0] - table["change_mean_lower"][0],
        "trend chosen": bool(getattr(fitted.estimator_, "trend_", None)),
        "modes' gap": np.abs(table[MODES].sum(axis=1) - table["change"]).max(),
    }


if __name__ == "__main__":
    runs, model = int([*sys.argv[1:], 100][0]), [*sys.argv[2:], "lightgbm"][0]
    rows = {}
    for case in sys.argv[3:] or CASES:
        design = CASES[case]
        found = Parallel(-1)(delayed(one_run)(*design, model, seed) for seed in range(runs))
        rows[case] = pd.DataFrame(found).astype(float).mean()
        print(case, rows[case].round(3).to_dict(), file=sys.stderr)
    print(f"{runs} simulated runs of {model}; changes in Mg C/ha.")
    print(pd.DataFrame(rows).T.round(3).to_string())
