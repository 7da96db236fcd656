"""A fill value that is declared for a name reaches that band or column, or is refused."""

import numpy as np
import pandas as pd
import pytest
from helpers import UTM, centres, write_tif
from sklearn.linear_model import LinearRegression

import zoo

NIR = np.array([[0, 2, 4, 6, 8, 10]], "float32")
MODEL = LinearRegression().fit(pd.DataFrame({"nir": [0.0, 1.0]}), [0, 1])
PLOTS = pd.DataFrame(centres(np.zeros(6), np.arange(6)))
# Each gives the mean of the values that it used.
JOBS = {
    "map": lambda path, fill: zoo.predict_raster(MODEL, path, nodata=fill).prediction.mean(),
    "table": lambda path, fill: zoo.predict_table(
        MODEL, pd.DataFrame({"nir": NIR[0]}), nodata=fill
    ).prediction.mean(),
    "points": lambda path, fill: zoo.predict_table(
        MODEL, PLOTS, rasters=[path], crs=UTM, nodata=fill
    ).prediction.mean(),
    "extract": lambda path, fill: zoo.extract(PLOTS, [path], crs=UTM, nodata=fill).nir.mean(),
    "totals": lambda path, fill: zoo.totals(path, unit="Mg/ha", nodata=fill)["mean"].iloc[0],
}


@pytest.mark.filterwarnings("ignore::zoo.ZooWarning")
@pytest.mark.parametrize("job", JOBS)
def test_a_name_binds_in_any_letter_case_and_a_misspelt_one_is_refused(tmp_path, job):
    path = write_tif(tmp_path / "scene.tif", {"nir": NIR})
    assert float(JOBS[job](path, ["NIR=0"])) == pytest.approx(6, rel=1e-4)
    with pytest.raises(zoo.InputError, match="'nri'"):
        JOBS[job](path, ["nri=0"])
