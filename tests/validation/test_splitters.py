import numpy as np
import pandas as pd
import pytest
from helpers import clustered_places, linear_table
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer
from scipy.spatial import KDTree
from sklearn import model_selection

import zoo
from zoo.validation.folds import make_folds

SPLITTERS = [
    zoo.KFold(4),
    zoo.LeaveOneOut(),
    zoo.GroupFolds(),
    zoo.GroupFolds(3),
    zoo.SpatialBlocks(4),
    zoo.KNNDM(4),
    zoo.InnerFolds(4),
]
SQUARE = np.random.default_rng(1).uniform(0, 1e5, (1000, 2))


def folds_of(cv, X):
    return make_folds(cv, X, np.zeros(len(X)))


def held_out_distances(folds, X):
    points = X[["_x", "_y"]].to_numpy()
    return np.concatenate([KDTree(points[a]).query(points[b])[0] for a, b in folds.splits])


@pytest.mark.parametrize("splitter", SPLITTERS, ids=repr)
@given(clusters=st.integers(3, 20), size=st.integers(2, 6), seed=st.integers(0, 99))
def test_each_plot_is_tested_once_and_clusters_stay_whole(splitter, clusters, size, seed):
    X, cluster = clustered_places(clusters, size, seed)
    splits = list(splitter.split(X.assign(_cluster=cluster)))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(X)))
    for train, test in splits:
        assert len(test) and len(train) + len(test) == len(X)
        assert not set(cluster[train]) & set(cluster[test])


@pytest.mark.parametrize("splitter", [*SPLITTERS, zoo.KFold(3, 2), zoo.LeaveOneYearOut()], ids=repr)
def test_scikit_learn_accepts_every_splitter(splitter):
    places, cluster = clustered_places(6, 10)
    X, y = linear_table(60)
    X = X.join(places).assign(_cluster=cluster, _time=2020.5 + np.arange(60) % 3)
    search = model_selection.GridSearchCV(zoo.create("linear"), {"alpha": [1e-4, 9]}, cv=splitter)
    assert search.fit(X, y).best_params_ == {"alpha": 1e-4}
    assert search.n_splits_ == splitter.get_n_splits(X)


def test_knndm_matches_the_distances_of_the_map():
    X, _ = clustered_places(25, 20)
    folds = folds_of(zoo.KNNDM(mapped=SQUARE), X)
    wanted = np.median(KDTree(X).query(SQUARE)[0])
    assert np.median(held_out_distances(folds, X)) == pytest.approx(wanted, rel=0.3)
    assert np.median(held_out_distances(folds_of(zoo.KFold(), X), X)) < wanted / 20
    assert folds.scheme.startswith("kNNDM: spatial")


def test_knndm_is_random_where_plots_cover_the_area():
    X = pd.DataFrame(np.random.default_rng(0).uniform(0, 1e5, (300, 2)), columns=["_x", "_y"])
    for splitter in (zoo.KNNDM(mapped=SQUARE), zoo.KNNDM()):
        folds = folds_of(splitter, X)
        assert "random folds" in folds.scheme
        np.testing.assert_array_equal(folds.labels, folds_of(zoo.KFold(), X).labels)


def test_knndm_uses_ground_distances_across_the_antimeridian():
    X, _ = clustered_places()
    local = "+proj=aeqd +lat_0=70 +lon_0=180 +x_0=50000"
    to_degrees = Transformer.from_crs(local, 4326, always_xy=True).transform
    degrees = pd.DataFrame(np.transpose(to_degrees(*X.T.values)), columns=X.columns)
    mapped = np.transpose(to_degrees(*SQUARE.T))
    for in_degrees, in_metres in [(mapped, SQUARE), (None, None)]:
        folds = folds_of(zoo.KNNDM(5, in_degrees, "EPSG:4326"), degrees)
        expected = held_out_distances(folds_of(zoo.KNNDM(5, in_metres), X), X)
        assert held_out_distances(folds, X).mean() == pytest.approx(expected.mean(), rel=0.05)


def test_knndm_takes_many_plots():
    X, _ = clustered_places(40, 1000)
    wanted = np.median(KDTree(X).query(SQUARE)[0])
    distances = held_out_distances(folds_of(zoo.KNNDM(5, SQUARE), X), X)
    assert np.median(distances) == pytest.approx(wanted, rel=0.35)


@pytest.mark.parametrize("declared", [True, False])
def test_three_clusters_give_three_folds_and_say_so(declared):
    X, cluster = clustered_places(3, 20, seed=3)
    folds = folds_of(zoo.KNNDM(5, SQUARE), X.assign(_cluster=cluster) if declared else X)
    assert "3 folds; 5 asked" in folds.scheme
    assert all(len(set(cluster[test])) == 1 for _, test in folds.splits)


def test_plots_at_one_place_stay_together():
    X = pd.concat([clustered_places(30, 1)[0]] * 2)
    labels = folds_of(zoo.KFold(5), X).labels
    np.testing.assert_array_equal(labels[:30], labels[30:])


def test_repeats_differ_and_one_seed_gives_one_result():
    once, again = (folds_of(zoo.KFold(3, 2), pd.DataFrame(index=range(30))).splits for _ in "12")
    assert len({tuple(test) for _, test in once}) == 6
    np.testing.assert_equal(once, again)


def test_blocks_have_their_size():
    X = pd.DataFrame({"_x": np.arange(0, 400, 10.0), "_y": 0.0})
    labels = folds_of(zoo.SpatialBlocks(4, size=100), X).labels.reshape(4, 10)
    assert (labels == labels[:, :1]).all() and len(set(labels[:, 0])) == 4


def test_inner_folds_keep_the_outer_ones_whole():
    X = pd.DataFrame({"_fold": np.arange(90) % 9})
    inner = folds_of(zoo.InnerFolds(3), X).labels
    assert X.groupby(inner)["_fold"].nunique().tolist() == [3, 3, 3]


def test_plots_outside_the_mask_train_but_are_not_tested():
    X = pd.DataFrame({"_scored": np.arange(40) < 20})
    for cv in (zoo.KFold(4), model_selection.KFold(4, shuffle=True, random_state=0)):
        trains, tests = zip(*folds_of(cv, X).splits, strict=True)
        assert sorted(np.concatenate(tests)) == list(range(20))
        assert all(train.max() >= 20 for train in trains)


def test_group_splitters_of_scikit_learn_get_the_clusters():
    X = pd.DataFrame({"_cluster": np.arange(12) // 4})
    folds = folds_of(model_selection.LeaveOneGroupOut(), X)
    assert folds.scheme == "LeaveOneGroupOut (3 folds)"
    np.testing.assert_array_equal(folds.labels, X["_cluster"])


@pytest.mark.parametrize(
    ("cv", "X", "message"),
    [
        ("year", {"a": range(9)}, "need --time"),
        ("year", {"_time": [2020.1, 2020.9]}, "none can be held out"),
        ("blocks", {"a": range(9)}, "need --x and --y"),
        ("groups", {"a": range(9)}, "need --group"),
        ("loo", {"a": range(5000)}, "limit is 2000"),
        ("spatial", {"a": range(9)}, "Choose from: 'knndm'"),
        ([([0, 1], [1, 2])], {"a": range(3)}, "also trains on"),
    ],
)
def test_impossible_folds_are_refused_with_advice(cv, X, message):
    with pytest.raises(zoo.InputError, match=message):
        folds_of(cv, pd.DataFrame(X))


def test_groups_are_held_out_whole_where_clusters_span_them():
    X = pd.DataFrame({"_group": list("aaabbbccc"), "_cluster": [0, 1, 2, 2, 3, 4, 5, 6, 7]})
    (train, test), *_ = zoo.GroupFolds().split(X)
    assert (list(test), list(train)) == ([0, 1, 2], [4, 5, 6, 7, 8])
