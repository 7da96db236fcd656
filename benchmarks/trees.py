"""Compiled trees beside each library's own predictor, onnxruntime and tl2cgen.

    python benchmarks/trees.py [--models 'xgboost*' ...] [--rows 1000 ...] [--threads 2]

Every predictor gets the same float32 rows in C order, which the peers want, and the same number
of threads. Fitting, and the peers' conversion and compilation, are not timed.
"""

import argparse
import hashlib
import multiprocessing
import sys
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn import ensemble, linear_model
from threadpoolctl import threadpool_limits
from timing import best_time, geometric_mean, machine, markdown_table
from xgboost import XGBRegressor

from zoo.runtime.threads import thread_count
from zoo.trees import compile_trees, to_forest
from zoo.trees.convert import library_of

Predict = Callable[[np.ndarray], np.ndarray]
SOME, MANY, MOST = (1000, 100_000), (1000, 100_000, 1_000_000), (1000, 100_000, 10_000_000)
PEERS = ("onnxruntime", "tl2cgen")


@dataclass(frozen=True)
class Case:
    name: str
    model: Any
    features: int
    plots: int
    rows: tuple[int, ...]


XGB = partial(XGBRegressor, learning_rate=0.05)
LGBM = partial(LGBMRegressor, learning_rate=0.05, verbose=-1)
CAT = partial(CatBoostRegressor, verbose=0, allow_writing_files=False)
RF = partial(ensemble.RandomForestRegressor, max_features=1 / 3)
ET = partial(ensemble.ExtraTreesRegressor, max_features=1 / 2)
HISTOGRAM = partial(ensemble.HistGradientBoostingRegressor, early_stopping=False)
CASES = [
    Case("xgboost-depth4x100", XGB(n_estimators=100, max_depth=4), 5, 5000, MOST),
    Case("xgboost-depth6x500", XGB(n_estimators=500, max_depth=6), 20, 5000, MANY),
    Case("xgboost-depth8x100", XGB(n_estimators=100, max_depth=8), 100, 5000, SOME),
    Case("xgboost-depth12x50", XGB(n_estimators=50, max_depth=12), 20, 5000, SOME),
    Case("lightgbm-15x100", LGBM(n_estimators=100, num_leaves=15), 5, 5000, MOST),
    Case("lightgbm-31x500", LGBM(n_estimators=500), 20, 5000, SOME),
    Case("lightgbm-255x100", LGBM(n_estimators=100, num_leaves=255), 100, 10_000, SOME),
    Case("sklearn-boosting-depth3x100", ensemble.GradientBoostingRegressor(), 5, 2000, MOST),
    Case("sklearn-histogram-31x100", HISTOGRAM(), 100, 5000, SOME),
    Case("sklearn-adaboost-depth3x50", ensemble.AdaBoostRegressor(), 10, 2000, SOME),
    Case("sklearn-forest-fullx50", RF(50), 50, 1000, SOME),
    Case("sklearn-forest-fullx200", RF(200), 15, 2000, MANY),
    Case("sklearn-extra-fullx100", ET(100), 15, 15_000, SOME),
    Case("catboost-depth6x1000", CAT(iterations=1000), 20, 3000, MANY),
]


class LeftOut(Exception):
    """Why a peer does not run a model."""


@dataclass(frozen=True)
class Result:
    """Seconds by predictor. `first` and `native first` are single calls in a new process."""

    case: Case
    rows: int
    seconds: dict[str, float]

    @property
    def over_native(self) -> float:
        return self.seconds["native"] / self.seconds["zoo"]

    @property
    def over_peers(self) -> float | None:
        peers = [self.seconds[name] for name in PEERS if name in self.seconds]
        return min(peers) / self.seconds["zoo"] if peers else None

    @property
    def first_over_native(self) -> float:
        return self.seconds["native first"] / self.seconds["first"]


def predictors(rows: int, features: int, seed: int) -> np.ndarray:
    """Independent rows, a third of whose columns are skewed."""
    X = np.random.default_rng(seed).standard_normal((rows, features), np.float32)
    X[:, ::3] = np.exp(0.7 * X[:, ::3])
    return X


def fit(case: Case, threads: int) -> Any:
    rng = np.random.default_rng(0)
    X = predictors(case.plots, case.features, seed=1)
    effects = rng.normal(size=case.features) / np.sqrt(1 + np.arange(case.features))
    y = 10 + np.sin(X) @ effects + X[:, 1] * X[:, 2] + rng.normal(0, 0.5, case.plots)
    threading = {"n_jobs": threads} if "n_jobs" in case.model.get_params() else {}
    return case.model.set_params(random_state=0, **threading).fit(X, y)


def native(model: Any, threads: int) -> Predict:
    if library_of(model) == "catboost":
        return partial(model.predict, thread_count=threads)
    return model.booster_.predict if library_of(model) == "lightgbm" else model.predict


def with_onnxruntime(model: Any, features: int, threads: int) -> Predict:
    # skl2onnx 1.20 imports these two, which scikit-learn has dropped, only to list them.
    for name in ("PassiveAggressiveClassifier", "PassiveAggressiveRegressor"):
        vars(linear_model).setdefault(name, type(name, (), {}))

    import onnxmltools
    import onnxruntime
    import skl2onnx
    from onnxmltools.convert.common.data_types import FloatTensorType

    library, inputs = library_of(model), [("X", FloatTensorType([None, features]))]
    if library == "catboost":
        with tempfile.TemporaryDirectory() as folder:
            model.save_model(f"{folder}/model.onnx", format="onnx")
            graph = Path(folder, "model.onnx").read_bytes()
    elif library == "sklearn":
        try:
            graph = skl2onnx.to_onnx(model, np.zeros((1, features), np.float32)).SerializeToString()
        except ValueError as error:
            raise LeftOut(f"skl2onnx fails: {str(error)[:60]!r}") from error
    else:
        convert = getattr(onnxmltools, f"convert_{library}")
        graph = convert(model, initial_types=inputs).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda X: session.run(None, {name: X})[0].ravel()


def with_tl2cgen(model: Any, features: int, threads: int, most_nodes: int) -> Predict:
    """Built with branch annotations, with and without quantised thresholds: the faster is kept."""
    import tl2cgen
    import treelite

    library, nodes = library_of(model), len(to_forest(model).value)
    if library == "catboost" or isinstance(model, ensemble.AdaBoostRegressor):
        raise LeftOut("treelite does not read this kind of model")
    if nodes > most_nodes:
        raise LeftOut(f"gcc would take too long over {nodes:,} nodes (see --most-nodes)")
    if library == "sklearn":
        trees = treelite.sklearn.import_model(model)
    elif library == "xgboost":
        trees = treelite.frontend.from_xgboost(model.get_booster())
    else:
        trees = treelite.frontend.from_lightgbm(model.booster_)
    digest = hashlib.sha256(trees.dump_as_json(pretty_print=False).encode()).hexdigest()[:16]
    folder = Path(tempfile.gettempdir(), "carbon-zoo-tl2cgen", digest)
    folder.mkdir(parents=True, exist_ok=True)
    sample = predictors(20_000, features, seed=3)

    def rows(X: np.ndarray) -> Any:
        return tl2cgen.DMatrix(X.astype(trees.input_type, copy=False), dtype=trees.input_type)

    def build(quantize: int) -> Predict:
        path, notes = folder / f"quantize{quantize}.so", folder / "branches.json"
        if not path.exists():
            tl2cgen.annotate_branch(trees, rows(sample), notes)
            settings = {"quantize": quantize, "annotate_in": str(notes), "parallel_comp": 8}
            tl2cgen.export_lib(trees, "gcc", path, settings, options=["-march=native"])
        predictor = tl2cgen.Predictor(path, nthread=threads)
        return lambda X: predictor.predict(rows(X)).ravel()

    return min(build(0), build(1), key=lambda predict: best_time(lambda: predict(sample), 0.1)[0])


def first_calls(model: Any, rows: int, features: int, threads: int) -> dict[str, float]:
    """In a new process: import numba, load the cached kernels, compile and predict, as needed."""
    X = predictors(rows, features, seed=2)
    with threadpool_limits(threads):
        predict = native(model, threads)
        # The library has only just been imported here. After a fit it would be warm.
        for _ in range(3):
            predict(X[:1000])
        ours, _ = best_time(lambda: compile_trees(model).predict(X, threads), most=1)
        theirs, _ = best_time(lambda: predict(X), most=1)
    return {"first": ours, "native first": theirs}


def check(name: str, predicted: np.ndarray, expected: np.ndarray) -> None:
    """Peers that round float64 thresholds may send a few rows the other way. We may not."""
    wrong = np.abs(predicted - expected) > 1e-5 * np.abs(expected).max()
    if wrong.mean() > (0.01 if name in PEERS else 0):
        raise SystemExit(f"{name} differs from the native predictor on {wrong.sum()} rows.")


def measure(case: Case, options: argparse.Namespace, notes: list[str]) -> list[Result]:
    threads = options.threads
    model = fit(case, threads)
    compiled = compile_trees(model, eager=True)
    contenders = {"native": native(model, threads), "zoo": partial(compiled.predict, jobs=threads)}
    makers: dict[str, Callable[..., Predict]] = {
        "onnxruntime": with_onnxruntime,
        "tl2cgen": partial(with_tl2cgen, most_nodes=options.most_nodes),
    }
    for name in options.peers:
        try:
            contenders[name] = makers[name](model, case.features, threads)
        except LeftOut as reason:
            notes.append(f"- {name} is left out for {case.name}: {reason}.")
    for predict in contenders.values():
        predict(predictors(20_000, case.features, seed=3))

    results = []
    for rows in options.rows or case.rows:
        X, seconds, outputs = predictors(rows, case.features, seed=2), {}, {}
        for name, predict in contenders.items():
            seconds[name], outputs[name] = best_time(partial(predict, X))
            check(name, outputs[name], outputs["native"])
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            seconds |= process.submit(first_calls, model, rows, case.features, threads).result()
        results.append(Result(case, rows, seconds))
        print(*line(results[-1]), file=sys.stderr)
    return results


def line(result: Result) -> list[str]:
    times = [result.seconds.get(name) for name in ("zoo", "native", *PEERS, "first")]
    ratios = [result.over_native, result.over_peers, result.first_over_native]
    return [
        result.case.name,
        str(result.case.features),
        f"{result.rows:,}",
        *(f"{1000 * time:,.2f}" if time else "–" for time in times),
        *(f"{ratio:.2f}" if ratio else "–" for ratio in ratios),
    ]


def summary(name: str, results: list[Result]) -> list[str]:
    columns = [
        [result.over_native for result in results],
        [result.over_peers for result in results if result.over_peers],
        [result.first_over_native for result in results],
    ]
    return [name] + [
        f"{geometric_mean(ratios):.1f} ({min(ratios):.2f})" if ratios else "–" for ratios in columns
    ]


def report(results: list[Result], notes: list[str], options: argparse.Namespace) -> str:
    libraries = dict.fromkeys(library_of(result.case.model) for result in results)
    means = [
        summary(str(library), [each for each in results if library_of(each.case.model) == library])
        for library in libraries
    ]
    packages = ["numba", "xgboost", "lightgbm", "catboost", "scikit-learn", *options.peers]
    ratios = ["× native", "× best peer", "first call × native"]
    header = ["model", "features", "rows", "zoo", "native", *PEERS, "zoo, first call", *ratios]
    return "\n\n".join(
        [
            f"{machine(*packages)}. {options.threads} threads. Times are in milliseconds.",
            "A first call is `compile_trees(model).predict(X)` in a new process, with the kernels "
            "cached on disk. It is compared with one native call in that process.",
            markdown_table(header, map(line, results)),
            "\n".join(notes),
            "Geometric means, with the lowest ratio in brackets:",
            markdown_table(["library", *ratios], [*means, summary("all", results)]),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = ", ".join(case.name for case in CASES)
    parser.add_argument("--models", nargs="+", default=["*"], help=f"names or globs: {names}")
    parser.add_argument("--rows", nargs="+", type=int, help="default: some for each model")
    parser.add_argument("--threads", type=int, default=thread_count())
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument(
        "--most-nodes", type=int, default=100_000, help="the largest model that tl2cgen builds"
    )
    options = parser.parse_args()
    cases = [case for case in CASES if any(fnmatch(case.name, glob) for glob in options.models)]
    if not cases:
        parser.error(f"no such model. Choose from: {names}")
    warnings.simplefilter("ignore")
    notes: list[str] = []
    with threadpool_limits(options.threads):
        results = [result for case in cases for result in measure(case, options, notes)]
    print(report(results, notes, options))


if __name__ == "__main__":
    main()
