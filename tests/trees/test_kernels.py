"""Every kernel against a walk in plain Python, on forests of any shape."""

import copy
import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zoo.runtime.errors import InputError
from zoo.trees import Forest
from zoo.trees.forest import CATEGORICAL, LEAF, MISSING_LEFT
from zoo.trees.kernels.costs import Costs
from zoo.trees.kernels.descent import Descent
from zoo.trees.kernels.layers import Layers
from zoo.trees.kernels.plain import Plain
from zoo.trees.kernels.simd import HAS_TABLES
from zoo.trees.kernels.sliced import Sliced
from zoo.trees.leaves import Summed

properties = settings(deadline=None, derandomize=True, database=None, max_examples=40)
EXTREMES = [0.0, -0.0, 1e-45, -1e-45, 1e-30, 3e38, -3e38, 1e300, -1e300, np.inf, -np.inf]


def grow(rng, leaf_counts, thresholds, n_features=3, chain=False, n_lists=0, **fields):
    """A random forest with these numbers of leaves. With `chain`, as deep as can be."""
    trees = []
    for n_leaves in leaf_counts:
        left, tips = np.full(2 * n_leaves - 1, LEAF), [0]
        for child in range(1, len(left), 2):
            left[tips.pop(-1 if chain else rng.integers(len(tips)))] = child
            tips += [child, child + 1]
        trees.append(left)
    first = np.concatenate(trees)
    n, is_split = len(first), first != LEAF
    swapped = rng.random(n) < 0.5
    is_set = is_split & (rng.random(n) < (0.4 if n_lists else 0))
    value = np.where(is_split, rng.choice(thresholds, n), rng.normal(size=n))
    edge_counts = rng.integers(0, 5, n_lists)
    return Forest(
        n_features=n_features,
        tree_sizes=[len(tree) for tree in trees],
        feature=np.where(is_split, rng.integers(n_features, size=n), LEAF),
        value=np.where(is_set, rng.integers(n_lists or 1, size=n), value),
        left=first + (is_split & swapped),
        right=first + (is_split & ~swapped),
        flags=rng.integers(2, size=n) * MISSING_LEFT + is_set * CATEGORICAL,
        cover=rng.random(n),
        edge_counts=edge_counts,
        edges=rng.choice(thresholds, edge_counts.sum()),
        **fields,
    )


def rows_around(rng, thresholds, shape, dtype, missing=0.1):
    with np.errstate(over="ignore"):
        on = rng.choice(thresholds, shape).astype(dtype)
    X = np.nextafter(on, rng.choice([-np.inf, np.inf], shape).astype(dtype))
    X = np.where(rng.random(shape) < 0.5, on, X)
    return np.where(rng.random(shape) < missing, np.nan, X)


def leaves_of(forest, row):
    lists = np.split(forest.edges, np.cumsum(forest.edge_counts))
    for root in forest.roots:
        node = root
        while forest.feature[node] != LEAF:
            x = np.float64(row[forest.feature[node]])
            if np.isnan(x):
                right = not forest.flags[node] & MISSING_LEFT
            elif forest.flags[node] & CATEGORICAL:
                right = (x > lists[int(forest.value[node])]).sum() % 2
            else:
                right = x > forest.value[node]
            node = root + (forest.right if right else forest.left)[node]
        yield node


def totals_of(kind, forest, X, lines=1):
    totals = np.zeros((lines, len(X)), np.int64)
    kind(forest, Summed(forest).codes).add(X, totals)
    return totals


def assert_kernels_agree(forest, X):
    lines = forest.n_trees if forest.combine == "median" else 1
    expected = totals_of(Plain, forest, X, lines)
    codes = Summed(forest).codes.astype(np.int64)
    for row in range(min(len(X), 5)):
        reached = codes[list(leaves_of(forest, X[row]))]
        np.testing.assert_array_equal(expected[:, row], reached.reshape(lines, -1).sum(axis=1))
    kinds = [kind for kind in (Sliced, Layers) if kind.suits(forest)]
    kinds += [Descent] * (Descent.suits(forest) and X.dtype == np.float32)
    assert kinds
    for kind in kinds:
        np.testing.assert_array_equal(totals_of(kind, forest, X, lines), expected, kind.__name__)


@given(
    seed=st.integers(0, 2**32),
    leaf_counts=st.lists(
        st.sampled_from([1, 2, 3, 16, 17, 18, 32, 33, 64, 65, 128, 129, 256, 257, 700]),
        min_size=1,
        max_size=40,
    ),
    n_rows=st.sampled_from([1, 63, 512, 513, 1500]),
    n_features=st.sampled_from([1, 3, 4, 20]),
    dtype=st.sampled_from([np.float32, np.float64]),
    missing=st.sampled_from([0, 0.2]),
    n_lists=st.sampled_from([0, 0, 6]),
    chain=st.booleans(),
    extreme=st.booleans(),
    median=st.booleans(),
)
@settings(properties, max_examples=150)
def test_kernels_reach_the_same_leaves(
    seed, leaf_counts, n_rows, n_features, dtype, missing, n_lists, chain, extreme, median
):
    rng = np.random.default_rng(seed)
    thresholds = np.append(rng.normal(size=200) ** 5, EXTREMES * 10 * extreme)
    fields = {"combine": "median", "tree_weights": np.ones(len(leaf_counts))} if median else {}
    forest = grow(rng, leaf_counts, thresholds, n_features, chain, n_lists, **fields)
    assert_kernels_agree(forest, rows_around(rng, thresholds, (n_rows, n_features), dtype, missing))


@pytest.mark.parametrize(
    "leaf_counts",
    [[40] * 30, [4096] * 25, [32_768, 1, 32_768, 5], [40_000, 5], [2] * 700],
    ids=["over a byte", "over two bytes", "large trees", "huge trees", "many trees"],
)
def test_any_number_of_thresholds_in_one_feature(leaf_counts):
    rng = np.random.default_rng(0)
    thresholds = rng.normal(size=1_000_000)
    forest = grow(rng, leaf_counts, thresholds, n_features=1)
    used = forest.value[forest.feature != LEAF]
    assert len(np.unique(used)) > 0.9 * len(used)
    assert_kernels_agree(forest, rows_around(rng, used, (3000, 1), np.float32))


def test_sums_of_the_largest_codes_do_not_overflow():
    forest = grow(np.random.default_rng(0), [2] * 1000, [0.0], n_features=1)
    forest = dataclasses.replace(
        forest, value=np.tile([0, 0, 1.0], 1000), left=[1, -1, -1] * 1000, right=[2, -1, -1] * 1000
    )
    X = np.ones((600, 1), np.float32)
    assert_kernels_agree(forest, X)
    np.testing.assert_allclose(forest.predict(X), 1000, rtol=1e-12)


@pytest.mark.parametrize("leaves", [30, 3000])
@pytest.mark.parametrize("link", ["identity", "log"])
def test_a_row_gives_the_same_bits_in_any_batch_layout_or_thread(leaves, link):
    rng = np.random.default_rng(1)
    thresholds = rng.normal(size=5000)
    forest = grow(rng, [leaves] * 20, thresholds, link=link)
    X = rows_around(rng, thresholds, (70_000, 3), np.float32)
    X[:40_000] = np.nan_to_num(X[:40_000])
    alone = np.concatenate([forest.predict(X[row : row + 1]) for row in range(0, 70_000, 1000)])
    whole = forest.predict(X, jobs=1)
    np.testing.assert_array_equal(whole[::1000], alone)
    np.testing.assert_array_equal(forest.predict(X, jobs=3), whole)
    np.testing.assert_array_equal(forest.predict(np.asfortranarray(X)), whole)
    np.testing.assert_array_equal(forest.predict(X.astype(np.float64)), whole)
    np.testing.assert_array_equal(forest.predict(X[::-3]), whole[::-3])
    np.testing.assert_array_equal(forest.predict(np.repeat(X, 2, axis=1)[7:, ::2]), whole[7:])
    shared = copy.deepcopy(forest)
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda part: shared.predict(part, jobs=1), np.array_split(X, 23))
    np.testing.assert_array_equal(np.concatenate(list(parts)), whole)


@pytest.mark.parametrize(
    ("leaves", "n_features", "n_lists", "dtype", "rows", "kind"),
    [
        (60, 10, 0, np.float32, 100, Plain),
        (60, 10, 0, np.float32, 10**6, Sliced),
        (4000, 10, 3, np.float32, 10**6, Sliced),
        (5000, 10, 0, np.float32, 10**7, Layers if HAS_TABLES else Descent),
        (5000, 100, 0, np.float32, 10**7, Descent),
        (5000, 100, 0, np.float64, 10**7, Plain),
    ],
)
def test_the_kernel_suits_the_forest_and_the_rows(leaves, n_features, n_lists, dtype, rows, kind):
    forest = grow(np.random.default_rng(0), [leaves] * 5, np.arange(50), n_features, False, n_lists)
    assert Costs(forest).cheapest(rows, np.dtype(dtype)) is kind


@properties
@given(seed=st.integers(0, 2**32), weights=st.lists(st.integers(1, 3), min_size=1, max_size=12))
def test_the_median_is_the_lowest_output_with_half_the_weight(seed, weights):
    rng = np.random.default_rng(seed)
    forest = grow(
        rng, [6] * len(weights), rng.normal(size=9), combine="median", tree_weights=weights
    )
    X = rng.normal(size=(70, 3)).astype(np.float32)
    for row, predicted in zip(X, forest.predict(X), strict=True):
        outputs = np.sort(np.repeat(forest.value[list(leaves_of(forest, row))], weights))
        assert predicted == outputs[(len(outputs) - 1) // 2]


def test_copies_hold_the_fields_and_no_plan():
    rng = np.random.default_rng(0)
    forest = grow(rng, [50] * 50, rng.normal(size=99), n_lists=2, base=400.0)
    before = pickle.dumps(forest)
    X = rng.normal(size=(20_000, 3))
    expected = forest.predict(X)
    assert pickle.dumps(forest) == before
    for twin in (pickle.loads(before), copy.deepcopy(forest), Forest(**dataclasses.asdict(forest))):
        np.testing.assert_array_equal(twin.predict(X), expected)


def test_no_rows_give_no_predictions_and_a_wrong_shape_is_refused():
    forest = grow(np.random.default_rng(0), [5], [0.0])
    assert forest.predict(np.empty((0, 3))).shape == (0,)
    for shape in [(4, 2), (4, 4), (3,)]:
        with pytest.raises(InputError, match="3 features"):
            forest.predict(np.zeros(shape))


SOUND = {
    "n_features": 2,
    "tree_sizes": [5, 1],
    "feature": [0, 1, -1, -1, -1, -1],
    "value": [0.5, 1.5, 10, 20, 30, 1],
    "left": [1, 3, -1, -1, -1, -1],
    "right": [2, 4, -1, -1, -1, -1],
    "flags": [0, 1, 0, 0, 0, 0],
    "cover": [3, 2, 1, 1, 1, 3],
}


def test_the_fields_mean_what_they_say():
    X = [[0.5, 1.5], [0.5, 2], [0.6, 0], [np.nan, 0], [0, np.nan], [-9, 0]]
    forest = Forest(**SOUND, base=100.0, missing_range=[-9, -9])
    np.testing.assert_allclose(forest.predict(X), [121, 131, 111, 111, 121, 111])


@pytest.mark.parametrize(
    "damage",
    [
        {"n_features": 1},
        {"n_features": "2"},
        {"tree_sizes": [5, 2]},
        {"tree_sizes": [3, 3]},
        {"tree_sizes": [7, -1]},
        {"tree_sizes": np.empty(0, int)},
        {"feature": [0, -2, -1, -1, -1, -1]},
        {"feature": [0, 1, 1, -1, -1, -1]},
        {"feature": [[0, 1, -1], [-1, -1, -1]]},
        {"left": [1, 0, -1, -1, -1, -1]},
        {"left": [1, 1, -1, -1, -1, -1]},
        {"left": [1, 5, -1, -1, -1, -1]},
        {"left": [1, 4, -1, -1, -1, -1]},
        {"left": [1.0, 3, -1, -1, -1, -1]},
        {"right": [2, -1, -1, -1, -1, -1]},
        {"value": [np.nan, 1.5, 10, 20, 30, 1]},
        {"value": [0.5, 1.5, np.inf, 20, 30, 1]},
        {"flags": [4, 0, 0, 0, 0, 0]},
        {"flags": [2, 0, 0, 0, 0, 0]},
        {"cover": [1.0]},
        {"base": np.nan},
        {"edge_counts": [3], "edges": [1.0]},
        {"edge_counts": [2, -1], "edges": [1.0]},
        {"combine": "median"},
        {"combine": "median", "tree_weights": [0.0, 0.0]},
        {"combine": "median", "tree_weights": [2.0, -1.0]},
        {"link": "logit"},
        {"missing_range": [0.0]},
    ],
    ids=str,
)
def test_damaged_arrays_are_refused(damage):
    with pytest.raises(InputError, match="damaged"):
        Forest(**SOUND | damage)
