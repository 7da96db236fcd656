"""Washington's yearly county means against the inventory's direct estimates.

    ZOO_DATA=../shared/data python benchmarks/washington.py

The direct estimate is the mean of a county's plots of one year, so it has a standard error of its
own, and those plots also train the model.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import zoo


def rms(values):
    return np.sqrt((values**2).mean())


source = Path(os.environ["ZOO_DATA"], "fia-washington-annual")
if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        study = zoo.run(source / "task.json", effort="quick", out=out)
        print(f"{len(study.summary['dates'])} maps in {time.perf_counter() - started:.0f} s.")
    print(pd.DataFrame(study.summary["left_out"]).T.to_string())
    print("Trend taken:", "trend_per_year" in study.summary)
    print(study.change.iloc[0][["change_mean", "change_mean_lower", "change_mean_upper"]])

    direct = pd.read_csv(source / "county_year_estimates.csv").dropna(subset="direct_biomass_se")
    totals = study.totals.astype({"time": int}).rename(columns={"zone": "county", "time": "year"})
    pairs = direct.merge(totals, on=["county", "year"])
    for least in (2, 20):
        own = pairs[pairs["n"] >= least]
        gap, noise = own["mean"] - own["direct_biomass"], own["direct_biomass_se"]
        agree = gap.abs() <= 1.645 * np.hypot(own["se"], noise)
        print(
            f"{len(own)} county-years with {least} plots or more: r = "
            f"{own['mean'].corr(own['direct_biomass']):.3f}, bias {gap.mean():.1f}, RMS difference "
            f"{rms(gap):.1f} against a direct SE of {rms(noise):.1f}"
            f" and ours of {rms(own['se']):.1f}; {agree.mean():.0%} agree at 90%."
        )
