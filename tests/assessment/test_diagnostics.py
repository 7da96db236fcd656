import numpy as np
import pandas as pd
import pytest
from esda import Moran
from libpysal.weights import KNN

import zoo


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("trend", [0, 0.4, 3])
def test_morans_i_agrees_with_esda(trend):
    random = np.random.default_rng(0)
    points = random.uniform(0, 1, (300, 2))
    values = trend * points[:, 0] + random.normal(size=300)
    expected, found = Moran(values, KNN(points, k=8)), zoo.morans_i(points, values)
    assert (found.i, found.expected) == pytest.approx((expected.I, expected.EI))
    assert found.p == pytest.approx((1 + (expected.sim >= expected.I).sum()) / 1000, abs=0.08)


def test_errors_by_group_quartile_and_feature_and_saturation():
    observed = np.arange(100.0)
    X = pd.DataFrame({"a": observed, "_group": ["x", "y"] * 50}, index=np.arange(100) + 7)
    predicted = observed.clip(max=70) + np.tile([0, 2], 50)
    table = pd.DataFrame({"row": X.index, "fold": 0, "observed": observed, "prediction": predicted})
    found = zoo.diagnose(table.assign(lower=predicted - 1, upper=predicted + 1), X)
    errors = found.errors.set_index(["by", "bin"])
    assert list(errors.loc["a", "0 to 24"][["n", "bias", "coverage"]]) == [25, 24 / 25, 13 / 25]
    assert errors["rmse"]["group", "x"] == zoo.scores(observed[::2], predicted[::2])["rmse"]
    assert errors["bias"]["observed", "75 to 99"] == pytest.approx(70 - 87 + 26 / 25)
    assert found.saturation_slope == pytest.approx(0, abs=1e-9) and found.moran is None
