import os
from pathlib import Path

import pytest
from hypothesis import settings

import zoo

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("ZOO_DATA"):
        pytest.skip("set ZOO_DATA to the folder of real data sets")
    return Path(os.environ["ZOO_DATA"]).resolve()


@pytest.fixture(scope="session")
def landscape():
    return zoo.simulate_landscape(size=96, n_plots=150)


@pytest.fixture(scope="session")
def scene(landscape, tmp_path_factory):
    """The folder of the simulated landscape's files. Tests must not write to it."""
    folder = tmp_path_factory.mktemp("scene")
    landscape.write(folder)
    return folder


@pytest.fixture(scope="session")
def scene_options(scene):
    return {
        "target": "agb",
        "crs": "EPSG:32633",
        "rasters": [scene / "predictors.tif", scene / "forest_type.tif"],
        "categorical": ["forest_type"],
    }
