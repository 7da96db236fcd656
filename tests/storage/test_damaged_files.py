"""Changed, oversized and mutated files are refused. benchmarks/fuzz.py tries many more."""

import io
import json
import re
import runpy
import struct
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from xgboost import XGBRegressor

import zoo
from zoo.storage import archive
from zoo.trees import Forest
from zoo.trees.forest import LEAF, MOST_DEPTH

fuzz = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "fuzz.py")))
SAMPLE = fuzz.MODELS / "lightgbm.zoo"
pytestmark = pytest.mark.filterwarnings("ignore:.*It was saved with")


@pytest.fixture
def refused(tmp_path):
    def check(data, message):
        (tmp_path / "m.zoo").write_bytes(data)
        start = time.process_time()
        with pytest.raises(zoo.InputError, match=f"m.zoo .*{message}"):
            zoo.load(tmp_path / "m.zoo")
        return time.process_time() - start

    return check


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def as_npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def test_a_changed_byte_in_any_member_is_noticed_with_its_crc_mended(refused):
    members = archive.unpacked(SAMPLE)
    for name, data in members.items():
        changed = data[:-1] + bytes([data[-1] ^ 1])
        if name == "manifest.json":  # what no check prediction depends on
            changed = data.replace(b'"Mg/ha"', b'"kg/ha"')
        refused(fuzz.zipped(members | {name: changed}), "changed since it was saved")


def test_swapped_missing_and_extra_members_are_noticed(refused):
    members = archive.unpacked(SAMPLE)
    a, b, *_ = members
    refused(fuzz.zipped(members | {a: members[b], b: members[a]}), "changed since")
    refused(fuzz.zipped(members | {"notes.txt": b""}), "changed since")
    refused(fuzz.zipped({k: v for k, v in members.items() if k != a}), "changed since")
    refused(fuzz.zipped({a: members[a]}), "no manifest.json")


def test_an_earlier_file_needs_exactly_its_members_too(refused):
    members = archive.unpacked(fuzz.SAMPLES / "format-1" / "ols.zoo")
    refused(fuzz.zipped(members | {"notes.txt": b""}), "'notes.txt' is no part")
    del members["parts/0.npy"]
    refused(fuzz.zipped(members), "parts/0.npy is missing")


def test_a_file_cut_anywhere_is_refused(refused):
    data = SAMPLE.read_bytes()
    for length in (*range(0, len(data), 500), len(data) - 1):
        refused(data[:length], "damaged")


def test_a_newer_format_is_named_whatever_it_holds(refused):
    refused(fuzz.zipped({"manifest.json": b'{"format": 99}'}), "format 99.*Upgrade")


@pytest.mark.parametrize(
    ("claims", "message"),
    [
        ({"a": 2**32 - 2, "b": 2**31}, "limit is 4,294,967,296"),
        ({"manifest.json": 2**30}, "limit is 536,870,912"),
        ({"a": 2**30}, "claim to unpack"),
    ],
)
def test_claimed_sizes_are_refused_before_unpacking(refused, claims, message):
    data = bytearray(fuzz.zipped(dict.fromkeys(claims, b"0")))
    at = 0
    for size in claims.values():
        at = data.index(b"PK\1\2", at + 1)  # a member's entry in the directory
        struct.pack_into("<I", data, at + 24, size)
    assert refused(data, message) < 1


def test_many_members_and_unbounded_packing_are_refused(refused, monkeypatch):
    buffer = io.BytesIO()
    with ZipFile(buffer, "w", ZIP_BZIP2) as packed:
        packed.writestr("manifest.json", "{}")
    refused(buffer.getvalue(), "unknown method")
    monkeypatch.setattr(archive, "MOST_MEMBERS", 5)
    refused(SAMPLE.read_bytes(), "members, and the limit is 5")


def test_a_member_that_holds_more_than_it_claims_is_refused(refused):
    buffer = io.BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED) as packed:
        packed.writestr("manifest.json", bytes(2**22))
    data = bytearray(buffer.getvalue())
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, 10)
    refused(data, "CRC")


@pytest.mark.parametrize("shape", [(10**12,), (10**12, 0), (3,)])
def test_an_arrays_header_is_not_trusted(refused, shape):
    manifest, parts = fuzz.opened(SAMPLE)
    header, buffer = {"descr": "<f8", "fortran_order": False, "shape": shape}, io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, header)
    refused(fuzz.sealed(manifest, parts | {"parts/0.npy": buffer.getvalue()}), "header claims")


def found_in(node, key):
    """The first value under this key, in a manifest's dicts or lists of pairs."""
    if isinstance(node, dict) and key in node:
        return node[key]
    if isinstance(node, list) and len(node) == 2 and node[0] == key:
        return node[1]
    inner = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return next(filter(None, (found_in(each, key) for each in inner)), None)


@pytest.mark.parametrize(
    ("model", "key", "change", "message"),
    [
        ("lightgbm", "left", np.zeros_like, "child is out of place"),
        ("lightgbm", "left", lambda a: a.astype("i8") + 2**32, "left is out of range"),
        ("lightgbm", "feature", lambda a: np.where(a < 0, a, 99), "unknown feature"),
        ("ols", "points", lambda a: a[:, :1], "shape of"),
        ("ols", "points", lambda a: a.astype("g"), "type of"),
        ("ols", "scales", lambda a: a * np.nan, "not finite"),
        ("ols", "marked", lambda a: np.array([99]), "out of range"),
        ("ols", "target_percentiles_", lambda a: a[1:], "shape of"),
        ("coordinates", "values_", lambda a: a[1:], "shape of"),
        ("gaussian-process", "centres_", lambda a: a[:, :1], "shape of"),
        ("gaussian-process", "weights_", lambda a: a[:, :1], "shape of"),
        ("bhm", "draws_", lambda a: -np.abs(a), "impossible"),
        ("resnet", "stem.weight", lambda a: np.tile(a, (1, 50, 1)), "do not fit together"),
        ("trend", "centre", lambda a: np.tile(a, 2), "shape of"),
    ],
)
def test_arrays_are_checked_though_the_checksum_is_mended(refused, model, key, change, message):
    manifest, parts = fuzz.opened(fuzz.MODELS / f"{model}.zoo", check=False)
    name = found_in(manifest, key)["array"]
    parts[name] = as_npy(change(archive.array_from(parts[name])))
    refused(fuzz.sealed(manifest, parts), message)


@pytest.mark.parametrize(("model", "key"), [("resnet", "blocks"), ("unet", "levels")])
def test_a_network_is_no_larger_than_its_weights(refused, model, key):
    if model == "unet":
        pytest.importorskip("torch")
    manifest, parts = fuzz.opened(fuzz.MODELS / f"{model}.zoo", check=False)
    next(pair for pair in found_in(manifest, "settings_")["dict"] if pair[0] == key)[1] = 10**12
    refused(fuzz.sealed(manifest, parts), f"lacks some of its {key}")


@pytest.mark.parametrize(
    ("model", "key", "value"),
    [("trend", "trend_", []), ("regional", "groups_", 5), ("bhm", "groups_", [1, 2, 3])],
)
def test_a_part_of_the_wrong_kind_is_refused(refused, model, key, value):
    manifest, parts = fuzz.opened(fuzz.MODELS / f"{model}.zoo", check=False)
    state = found_in(manifest, "estimator_")["state"]
    for name in re.findall(r"parts/\d+\.npy", json.dumps(state[key])):
        del parts[name]
    state[key] = value
    refused(fuzz.sealed(manifest, parts), "damaged")


def test_state_that_fails_only_in_predicting_is_an_input_error(tmp_path):
    manifest, parts = fuzz.opened(fuzz.MODELS / "mean.zoo", check=False)
    found_in(manifest, "estimator_")["state"]["mean_"] = [1, 2, 3]
    (tmp_path / "m.zoo").write_bytes(fuzz.sealed(manifest, parts))
    with pytest.raises(zoo.InputError, match=r"m.zoo cannot predict"):
        zoo.predict_table(tmp_path / "m.zoo", fuzz.rows()[2:])


def chain(depth):
    """Split n sends a row left, to a leaf of value n, unless it is above n."""
    nodes = np.arange(2 * depth + 1)
    is_split = (nodes % 2 == 0) & (nodes < 2 * depth)
    links = [np.where(is_split, nodes + step, LEAF) for step in (1, 2)]
    feature, zeros = np.where(is_split, 0, LEAF), np.zeros(len(nodes), int)
    return Forest(1, [len(nodes)], feature, nodes // 2, *links, zeros, zeros + 1)


def test_a_tree_may_be_as_deep_as_the_limit_and_no_deeper():
    rows = np.array([[-1], [4999.5], [1e9]])
    np.testing.assert_allclose(chain(MOST_DEPTH).predict(rows), [0, 5000, MOST_DEPTH], atol=1e-3)
    with pytest.raises(zoo.InputError, match="over 10,000 levels"):
        chain(MOST_DEPTH + 1)


def nodes_with(field, value):
    def change(name, data):
        array = archive.array_from(data) if name.endswith(".npy") else np.empty(0)
        if field not in (array.dtype.names or ()):
            return data
        array[field][0] = value
        return as_npy(array[0] if value == 1 else array)

    return change


def without_rows(name, data):
    is_table = name.endswith(".npy") and archive.array_from(data).shape[1:] == (3,)
    return as_npy(np.empty((0, 3))) if is_table else data


def replacing(old, new):
    return lambda name, data: data.replace(old, new)


def first_of(key, number):
    """In XGBoost's binary JSON, a list's first number follows its type and length."""

    def change(name, data):
        head, found, rest = data.partition(key + b"[$l#L")
        return head + found + rest[:8] + struct.pack(">i", number) + rest[12:] if found else data

    return change


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        ("RandomForest", nodes_with("left_child", 0), "cycle"),
        ("RandomForest", nodes_with("left_child", 1), "nodes are not a list"),
        ("GradientBoosting", nodes_with("feature", 3), "feature is out of range"),
        ("HistGradientBoosting", nodes_with("right", 999), "child is out of range"),
        ("KNeighbors", nodes_with("idx_end", 999), "out of range"),
        ("SV", replacing(as_npy(np.zeros(2, "i4"))[:128], as_npy(np.zeros(2, "u4"))[:128]), "type"),
        ("SV", without_rows, "shape of the support vectors"),
        ("RandomForest", lambda _, data: data.replace(b'"1"', b'"-9"', 1), "share an id"),
        ("XGB", first_of(b"left_children", 0), "cycle"),
        ("XGB", first_of(b"split_indices", 3), "feature is out of range"),
        ("LGBM", replacing(b"max_feature_idx=2", b"max_feature_idx=0"), "feature is out of range"),
        ("LGBM", replacing(b"per_iteration=1", b"per_iteration=65536"), "lacks a tree"),
        ("CatBoost", replacing(struct.pack("<3i", 2, 0, 3), struct.pack("<3i", 2, 0, 9)), "place"),
    ],
)
def test_other_libraries_arrays_are_checked_too(refused, folder, model, change, message):
    path = next(each for each in fuzz.foreign_files(folder) if each.name.startswith(model))
    manifest, parts = fuzz.opened(path, check=False)
    ((name, data),) = parts.items()
    inner = {key: change(key, each) for key, each in archive.unpacked(data).items()}
    refused(fuzz.sealed(manifest, {name: fuzz.zipped(inner)}), message)


CAT = {"iterations": 3, "silent": True, "allow_writing_files": False, "thread_count": 1}
LGBM = {"n_estimators": 3, "verbose": -1, "min_data_per_group": 1, "n_jobs": 1}
XGB = {"n_estimators": 3, "enable_categorical": True, "n_jobs": 1}


@pytest.mark.parametrize(
    "model",
    [
        CatBoostRegressor(**CAT, cat_features=["kind"]),
        CatBoostRegressor(
            **CAT, cat_features=["kind"], one_hot_max_size=9, grow_policy="Lossguide"
        ),
        LGBMRegressor(**LGBM),
        LGBMRegressor(**LGBM, linear_tree=True),
        LGBMRegressor(**LGBM, min_child_samples=90),
        XGBRegressor(**XGB, max_cat_to_onehot=1),
        XGBRegressor(**XGB, gamma=20, rate_drop=0.1),
        HistGradientBoostingRegressor(max_iter=3),
    ],
    ids=range(8),
)
def test_sound_models_of_every_form_pass_those_checks(tmp_path, model):
    X, y = fuzz.foreign_rows()
    X = X.assign(kind=(X.index % 6).astype("category"))
    zoo.save(model.fit(X, y + 2 * (np.arange(len(y)) % 3)), tmp_path / "m.zoo")
    np.testing.assert_array_equal(zoo.load(tmp_path / "m.zoo").predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("toml", "#" * 2**20, "over 1,048,576 bytes"),
        ("toml", "a = " + "[" * 5000, "cannot be read"),
        ("toml", "params.a = " + "[" * 30 + "]" * 30, "20 levels"),
        ("toml", "cls = 1", "no setting 'cls'"),
        ("toml", "params.name = 1", "no setting 'name'"),
        ("toml", 'mask = "\\u0000"', "printable"),
        ("toml", 'mask = "~no-such-user/a.tif"', "no-such-user|cannot be found"),
        ("toml", "folds = 2001", "--folds.*2000"),
        ("toml", "params.n_trials = 100001", "limit of 100,000"),
        ("toml", 'params."lightgbm.n_estimators" = 100001', "limit of 100,000"),
        ("json", {"unit": "\ud800"}, "printable"),
        ("json", {"rasters_by_year": 5}, "differ only in the year"),
        ("json", {"rasters_by_year": {"2020": "a2020.tif"}, "rasters": 5}, "a{year}.tif|5"),
        ("json", {"raster_features": 5, "categorical": 7}, "'5'"),
        ("json", {"models": "regional", "params": {"estimator": 5}}, "not a model"),
    ],
    ids=range(15),
)
def test_bad_settings_files_are_refused(tmp_path, name, content, message):
    (fuzz.MODELS / "plots.csv").copy_into(tmp_path)
    if name == "toml":
        text = f'plots = "plots.csv"\ntarget = "agb"\n{content}'
    else:
        text = json.dumps({"table": "plots.csv", "target": "agb", "crs": "EPSG:32633", **content})
    (tmp_path / f"study.{name}").write_text(text)
    with pytest.raises(zoo.InputError, match=message):
        zoo.fit(tmp_path / f"study.{name}")


def test_a_null_among_a_librarys_parameters_is_left_out_of_study_toml():
    settings = fuzz.Settings(params={"max_depth": None, "params": {"a": None, "b": 1}})
    written = fuzz.tomllib.loads(settings.to_toml())["params"]
    assert written == {"max_depth": "none", "params": {"b": 1}}


def test_a_very_long_equation_is_refused():
    with pytest.raises(zoo.InputError, match="20,000 characters"):
        fuzz.Equation.parse("D" * 20_001)


@pytest.mark.parametrize(
    ("target", "count"),
    [("model", 80), ("foreign", 40), ("study.toml", 80), ("task.json", 80), ("equation", 300)],
)
def test_mutations_work_or_are_refused(folder, target, count):
    outcomes = Counter(fuzz.attempt(target, number, folder) for number in range(count))
    assert min(outcomes["worked"], outcomes["refused"]) > count / 20
