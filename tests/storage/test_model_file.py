import json
import os
import subprocess
import sys
from functools import partial
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import skops.io
from catboost import CatBoostRegressor
from helpers import linear_table
from lightgbm import LGBMRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from xgboost import XGBRegressor

import zoo

X, y = linear_table()


class Mine(Ridge):
    pass


@pytest.fixture
def saved(tmp_path):
    zoo.save(zoo.Calibrated("xgboost", cv=KFold(3)).fit(X, y), tmp_path / "m.zoo")
    return tmp_path / "m.zoo"


def rewrite(path, edit=lambda manifest: None, **members):
    with ZipFile(path) as archive:
        content = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(content["manifest.json"])
    del manifest["checksum"]  # as in earlier files, so that the other checks must notice
    edit(manifest)
    with ZipFile(path, "w") as archive:
        for name, data in (content | members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, data)


def test_a_new_process_predicts_the_same_without_the_training_library(tmp_path):
    model = zoo.Calibrated(zoo.BestOf(["xgboost", "catboost"]), cv=zoo.KFold(3)).fit(X, y)
    zoo.save(model, tmp_path / "m.zoo")
    X.to_parquet(tmp_path / "X.parquet")
    script = (
        "import sys, numpy, pandas, zoo;"
        "numpy.save('out', zoo.load('m.zoo').predict_interval(pandas.read_parquet('X.parquet')));"
        "assert not {'xgboost', 'catboost', 'sklearn.ensemble', 'scipy.stats'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), model.predict_interval(X))


def test_our_models_are_only_json_and_plain_arrays(saved):
    assert {name.rpartition(".")[2] for name in ZipFile(saved).namelist()} == {"json", "npy"}


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), KNeighborsRegressor()),
        make_pipeline(StandardScaler(), zoo.create("lightgbm")),
        RandomForestRegressor(5),
        HistGradientBoostingRegressor(max_iter=5),
        XGBRegressor(n_estimators=5),
        LGBMRegressor(n_estimators=5, verbose=-1),
        CatBoostRegressor(iterations=5, verbose=False, allow_writing_files=False),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_libraries_models_come_back(tmp_path, model):
    for number, fitted in enumerate([model.fit(X, y), zoo.Calibrated(model, cv=2).fit(X, y)]):
        zoo.save(fitted, tmp_path / f"{number}.zoo")
        loaded = zoo.load(tmp_path / f"{number}.zoo")
        np.testing.assert_array_equal(loaded.predict(X), fitted.predict(X))


def test_a_class_of_no_plugin_must_be_trusted_by_name(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, Mine.__module__, sys.modules[__name__])
    zoo.save(Mine().fit(X, y), tmp_path / "m.zoo")
    with pytest.raises(zoo.InputError, match=r"Mine.*trust="):
        zoo.load(tmp_path / "m.zoo")
    assert zoo.load(tmp_path / "m.zoo", trust=[Mine]).score(X, y) > 0.9


@pytest.mark.parametrize("function", [os.system, partial(os.system)])
def test_a_function_in_the_file_is_never_run(saved, function):
    payload = make_pipeline(FunctionTransformer(function), Ridge())
    rewrite(saved, lambda m: m.update(model={"skops": "evil"}), evil=skops.io.dumps(payload))
    with pytest.raises(zoo.InputError, match=r"system', which no installed plugin"):
        zoo.load(saved)


def test_other_versions_are_named(saved):
    rewrite(saved, lambda manifest: manifest["versions"].update({"scikit-learn": "0.1"}))
    with pytest.warns(zoo.ZooWarning, match=r"scikit-learn 0.1 \(now 1\..*still agree"):
        zoo.load(saved)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.update(format=99), "format 99.*Upgrade"),
        (lambda m: m["model"]["state"].update(lower_limit_=1e3), "no longer gives the predictions"),
        (lambda m: m["model"].update(wrapper="os.system"), "damaged"),
    ],
)
def test_a_changed_file_is_refused(saved, edit, message):
    rewrite(saved, edit)
    with pytest.raises(zoo.InputError, match=message):
        zoo.load(saved)


def test_a_cut_file_is_refused(saved):
    saved.write_bytes(saved.read_bytes()[:2000])
    with pytest.raises(zoo.InputError, match="damaged"):
        zoo.load(saved)


def test_saving_needs_a_fitted_model_and_a_free_name(saved):
    with pytest.raises(zoo.InputError, match="fitted"):
        zoo.save(zoo.create("ols"), saved.with_name("new.zoo"))
    with pytest.raises(zoo.InputError, match="--overwrite"):
        zoo.save(zoo.load(saved), saved)


def test_functions_that_scikit_learn_itself_holds_come_back(tmp_path):
    classes = X.assign(c=pd.Categorical([1, 2] * 60))
    selecting = make_pipeline(SelectKBest(f_regression, k=1), Ridge())
    for model in (HistGradientBoostingRegressor(max_iter=5), selecting):
        zoo.save(model.fit(classes, y), tmp_path / "m.zoo", overwrite=True)
        loaded = zoo.load(tmp_path / "m.zoo")
        np.testing.assert_array_equal(loaded.predict(classes), model.predict(classes))
