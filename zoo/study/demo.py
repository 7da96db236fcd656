"""The main job on a simulated landscape, checked against that landscape's known truth."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio

from zoo.data.simulation import FILES, simulate_landscape
from zoo.runtime.display import Shown
from zoo.runtime.files import PathLike, check_output
from zoo.runtime.outputs import whole_folder
from zoo.study import folder as study_folder
from zoo.study.folder import Study
from zoo.study.jobs import run
from zoo.validation.metrics import coverage, scores


@dataclass(frozen=True)
class Demo(Shown):
    """The study, and how its map really did over every simulated forest cell."""

    study: Study
    true_rmse: float
    true_coverage: float
    true_total: float


def demo(
    folder: PathLike = "zoo-demo",
    *,
    seed: int = 0,
    jobs: int | None = None,
    overwrite: bool = False,
) -> Demo:
    """Write simulated inputs to `folder/simulated`, and their study to `folder`."""
    folder, landscape = Path(folder), simulate_landscape(seed=seed)
    inputs = folder / "simulated"
    for name in study_folder.FILES:
        check_output(folder / name, overwrite)
    with whole_folder(inputs, FILES, overwrite) as draft:
        landscape.write(draft)
    study = run(
        inputs / "plots.csv",
        target="agb",
        unit="Mg/ha, simulated",
        crs=landscape.grid.crs,
        rasters=[inputs / "predictors.tif", inputs / "forest_type.tif"],
        categorical=["forest_type"],
        mask=inputs / "mask.tif",
        group="forest_type",
        zone_column="elevation",
        bins=range(700, 1301, 150),
        effort="quick",
        seed=seed,
        out=folder,
        jobs=jobs,
        overwrite=overwrite,
    )
    forest = np.isfinite(landscape.truth)
    with rasterio.open(folder / study_folder.MAP) as dataset:
        prediction, lower, upper = dataset.read([1, 2, 3])[:, forest]
    truth = landscape.truth[forest]
    total = float(truth.mean() * study.summary["mapped_ha"])
    return Demo(study, scores(truth, prediction)["rmse"], coverage(truth, lower, upper), total)
