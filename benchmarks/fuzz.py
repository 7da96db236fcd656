"""Seeded mutations of model files, study files and equations. Each must work or be refused.

    python benchmarks/fuzz.py [--cases 10000] [model foreign study.toml task.json equation]
    python benchmarks/fuzz.py model --only 123     # one case, with its traceback

Cases run in a child process, under a cap on memory and on each one's time. It needs Linux.
"""

import argparse
import copy
import io
import json
import multiprocessing
import re
import resource
import signal
import tempfile
import time
import tomllib
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from random import Random
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd
import tomli_w

import zoo
from zoo.runtime.errors import ZooError
from zoo.runtime.threads import job_limit
from zoo.sensors.allometry.equations import Equation
from zoo.storage.archive import digest, unpacked
from zoo.storage.model_file import MANIFEST, checksum_of
from zoo.study.candidates import make_candidates
from zoo.study.plan import Plan
from zoo.study.settings import Settings

SAMPLES = Path(__file__).resolve().parents[1] / "tests" / "storage"
MODELS = SAMPLES / "format-2" / "every-model"
RASTERS = [MODELS / "predictors.tif", MODELS / "forest_type.tif"]
MORE_MEMORY, CPU_SECONDS, WALL_SECONDS = 2**30, 5, 120

NUMBERS = [0, 1, -1, 2, 3, 255, 65_536, 2**31 - 1, -(2**31), 2**40, 2**63, 10**30]
FLOATS = [0.0, 0.5, -1.5, 1e-300, 1e30, 1e308, float("inf"), -float("inf"), float("nan")]
TEXTS = ["", " ", "none", "x", "*", "a,b", "a=b", "..", "{year}", "~nobody/a", "\0", "\ud800", "é"]
ODD = [*NUMBERS, *FLOATS, *TEXTS, "a" * 5000, None, True, False, [], {}, [[]], [None], {"a": None}]


def mutated_bytes(random: Random, data: bytes, words: tuple[bytes, ...] = ()) -> bytes:
    at = random.randrange(len(data) + 1)
    end = at + random.choice([1, 1, 2, 4, 8, 64])
    match random.randrange(8 if words else 6):
        case 0:
            return data[:at]
        case 1:
            return data[:at] + data[end:]
        case 2:
            return data[:at] + data[at:end] * random.choice([2, 3, 2000]) + data[end:]
        case 3:
            return (
                data[:at] + bytes([random.choice([0, 127, 255])]) * len(data[at:end]) + data[end:]
            )
        case 4 | 5:
            changed = bytes(byte ^ 1 << random.randrange(8) for byte in data[at : at + 1])
            return data[:at] + changed + data[at + 1 :]
    return data[:at] + random.choice(words) + data[random.choice([at, end]) :]


def places_in(node: Any, random: Random) -> Iterator[tuple[Any, Any]]:
    """Each container with each of its keys. A long list gives only a few."""
    if isinstance(node, list | dict):
        keys = (
            [*node]
            if isinstance(node, dict)
            else random.sample(range(len(node)), min(len(node), 4))
        )
        for key in keys:
            yield node, key
            yield from places_in(node[key], random)


def mutate_tree(random: Random, tree: Any, keys: tuple[str, ...] = ("other",)) -> None:
    """Delete, rename, replace or wrap one value, or copy another into its place."""
    if not (places := [*places_in(tree, random)]):
        return
    owner, key = random.choice(places)
    value, choice = owner[key], random.randrange(9)
    if choice == 0:
        del owner[key]
    elif choice == 1 and isinstance(owner, dict):
        owner[random.choice(keys)] = random.choice([value, copy.deepcopy(random.choice(ODD))])
    elif choice == 2:
        other, its_key = random.choice(places)
        owner[key] = copy.deepcopy(other[its_key])
    elif choice == 3:
        owner[key] = [value] * random.choice([1, 2])
    elif choice < 7 and type(value) in (int, float):
        owner[key] = random.choice([*NUMBERS, *FLOATS, value + 1, value - 1, -value])
    else:
        owner[key] = copy.deepcopy(random.choice(ODD))


def mutated_array(random: Random, data: bytes) -> bytes:
    array = np.load(io.BytesIO(data))
    choice = random.randrange(9) if array.size and array.ndim else 0
    axis = random.randrange(max(array.ndim, 1))
    if choice == 0:
        return mutated_bytes(random, data[:128], (b"99999999999", b"-1", b"O", b">")) + data[128:]
    if choice == 1:
        kept = random.choice([0, 1, array.shape[axis] - 1, 2 * array.shape[axis]])
        array = array.take(np.arange(kept), axis, mode="wrap")
    elif choice == 2:
        array = random.choice([array.ravel(), array.T, array[None], array[0]])
    elif choice == 3 and not array.dtype.names:
        array = array.astype(random.choice(["?", "i1", "u8", "f2", ">f8", "c8", "U4", "g"]))
    else:
        field = array[random.choice(array.dtype.names)] if array.dtype.names else array
        where = slice(None) if choice == 4 else random.randrange(field.size)
        values = FLOATS if field.dtype.kind == "f" else [*NUMBERS[:-2], random.randrange(30)]
        field.flat[where] = np.array(random.choice(values)).astype(field.dtype)
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def zipped(members: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def sealed(manifest: dict[str, Any], parts: dict[str, bytes]) -> bytes:
    """A model file with its checksum mended, so that the checks behind that are reached."""
    if {"model", "check"} <= manifest.keys():
        manifest["checksum"] = checksum_of(manifest, {k: digest(v) for k, v in parts.items()})
    return zipped(parts | {MANIFEST: json.dumps(manifest).encode()})


def opened(path: Path, check: bool = True) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The manifest and the parts. Without its check predictions, a changed model goes further."""
    parts = unpacked(path)
    manifest = json.loads(parts.pop(MANIFEST))
    if not check and manifest["check"]:
        del parts[re.search(r"parts/\d+\.npy", json.dumps(manifest["check"]))[0]]
        manifest["check"] = None
    return manifest, parts


@cache
def model_files() -> list[Path]:
    usable = [each.name for each in zoo.list_models() if not each.problem]
    return [path for path in sorted(MODELS.glob("*.zoo")) if path.stem in (*usable, "trend")]


def model(random: Random, folder: Path) -> None:
    source, path, choice = random.choice(model_files()), folder / "model.zoo", random.randrange(10)
    if choice == 0:
        path.write_bytes(mutated_bytes(random, source.read_bytes()))
    else:
        manifest, parts = opened(source, check=choice % 2 == 0)
        for name in random.sample([*parts], random.choice([1, 1, 2])):
            if choice < 6:
                mutate_tree(random, manifest)
            else:
                parts[name] = mutated_array(random, parts[name])
        path.write_bytes(sealed(manifest, parts))
    predict(path, source.stem, as_map=random.randrange(4) == 0)


def predict(path: Path, name: str, as_map: bool) -> None:
    if as_map or name == "unet":
        zoo.predict_raster(path, RASTERS, **{"dates": 2024} if name == "trend" else {})
    else:
        zoo.predict_table(path, rows())


@cache
def rows() -> pd.DataFrame:
    """With a gap, and a class that no plot had."""
    table = zoo.extract(MODELS / "plots.csv", RASTERS, crs="EPSG:32633")[:12].assign(year=2024)
    table.loc[0, "red"], table.loc[1, "forest_type"] = np.nan, 9
    return table


@cache
def foreign_files(folder: Path) -> list[Path]:
    from catboost import CatBoostRegressor
    from lightgbm import LGBMRegressor
    from sklearn import ensemble, neighbors, svm
    from xgboost import XGBRegressor

    X, y = foreign_rows()
    models = [
        ensemble.RandomForestRegressor(2, max_depth=3, random_state=0),
        ensemble.GradientBoostingRegressor(n_estimators=2, random_state=0),
        ensemble.HistGradientBoostingRegressor(max_iter=2),
        neighbors.KNeighborsRegressor(algorithm="kd_tree", leaf_size=10),
        svm.SVR(),
        XGBRegressor(n_estimators=2, max_depth=3, n_jobs=1),
        LGBMRegressor(n_estimators=2, verbose=-1, n_jobs=1),
        CatBoostRegressor(2, depth=3, silent=True, allow_writing_files=False, thread_count=1),
    ]
    paths = [folder / f"{type(each).__name__}.zoo" for each in models]
    for each, path in zip(models, paths, strict=True):
        zoo.save(each.fit(X, y), path)
    return paths


def foreign_rows() -> tuple[pd.DataFrame, np.ndarray]:
    X = pd.DataFrame(np.random.default_rng(0).random((100, 3)), columns=[*"abc"])
    return X, X.sum(axis=1).to_numpy()


def foreign(random: Random, folder: Path) -> None:
    """Another library's model, with one of its arrays or its own serialised trees changed."""
    manifest, parts = opened(random.choice(foreign_files(folder)), check=False)
    inner = unpacked(parts[manifest["model"]["skops"]])
    text = inner["schema.json"].decode()
    settings = [*re.finditer(r'(?<="content": ")(-?[\d.]+|true|false)(?=")', text)]
    in_trees = [*re.finditer(r"(?<=[= ])-?\d+(?=[ \\])", text[: text.find("end of trees") + 1])]
    if numbers := settings if random.randrange(4) == 0 else in_trees:  # LightGBM's are text
        found, number = random.choice(numbers), str(random.choice([*NUMBERS, -9, 9, 99]))
        inner["schema.json"] = (text[: found.start()] + number + text[found.end() :]).encode()
    elif (name := random.choice([n for n in inner if n != "schema.json"])).endswith(".npy"):
        inner[name] = mutated_array(random, inner[name])
    else:
        inner[name] = mutated_bytes(random, inner[name])
    path = folder / "model.zoo"
    path.write_bytes(sealed(manifest, {manifest["model"]["skops"]: zipped(inner)}))
    zoo.predict_table(path, foreign_rows()[0])


STUDY = """
target = "agb"
unit = "Mg/ha"
crs = "EPSG:32633"
features = ["x", "y"]
models = ["lightgbm", "ensemble"]
cv = "kfold"
folds = 3
level = 0.9
trials = 4
refits = 20
seed = 1
bins = [1, 2.5]

[params]
"lightgbm.n_estimators" = 300
"lightgbm.params" = { max_bin = 63 }
"ensemble.members" = ["ols", "mean"]

[feature_sets]
place = ["x", "y"]
"""
TASK = {
    **{"target": "agb", "crs": "EPSG:32633", "x": "x", "y": "y", "rows": 30, "cv": "kfold"},
    **{"features": ["x"], "raster_features": ["red", "vh"], "categorical": ["forest"]},
    **{"models": ["regional"], "group": "forest", "params": {"estimator": "ols"}},
}
KEYS = (*Settings.model_fields, "name", "self", "cls", "n_trials", "estimator__a", "a.b", "type")
SYNTAX = tuple(each.encode() for each in [*"[]{}\"'=,.:#\n\\", "[" * 3000, "9" * 5000, "null"])


def study_file(random: Random, path: Path, stated: dict[str, Any]) -> None:
    """What `zoo run` does before it fits."""
    for _ in range(changes := random.choice([0, 1, 1, 2])):
        mutate_tree(random, stated, KEYS)
    try:
        data = (json.dumps if path.suffix == ".json" else tomli_w.dumps)(stated).encode()
    except TypeError, UnicodeError:  # TOML cannot say it
        data, changes = f'plots = "plots.csv"{STUDY}'.encode(), 0
    path.write_bytes(data if changes else mutated_bytes(random, data, SYNTAX))
    settings = Settings.gather(path, {})
    settings.input_files  # noqa: B018
    tomllib.loads(settings.to_toml().encode().decode())
    if random.randrange(10):
        make_candidates(settings, 1, tune=False)
    else:  # reading the plots takes far longer than all the rest
        Plan.make(path, settings)


@cache
def with_inputs(folder: Path) -> Path:
    (MODELS / "plots.csv").copy_into(folder)
    (MODELS / "predictors.tif").copy(folder / "b_2020.tif")
    return folder


def study_toml(random: Random, folder: Path) -> None:
    stated = {"plots": "plots.csv", **tomllib.loads(STUDY)}
    study_file(random, with_inputs(folder) / "study.toml", stated)


def task_json(random: Random, folder: Path) -> None:
    dated = {"rasters_by_year": {"2020": "b_2020.tif"}, "time": "2020"}
    stated = {"table": "plots.csv", "rasters": ["b_2020.tif"], **TASK, **random.choice([{}, dated])}
    study_file(random, with_inputs(folder) / "task.json", copy.deepcopy(stated))


EQUATIONS = [
    "0.0673 * (rho * D^2 * H)^0.976",
    "ln(B) = -2,134 + 2,53 lnD",
    "AGB (kg) = exp[a + b × ln(DBH)] − 1e-3·D²H",
    "max(0; pow(D, 2) / (1 + sqrt(crown))) * pi",
]
WORDS = tuple(
    each.encode()
    for each in [*"()^*/-+=,;.eE²⁻½٣①ﬁ\0\n", "ln", "log", "min(", "9" * 400, "(" * 200, " " * 9000]
)


def equation(random: Random, folder: Path) -> None:
    data = random.choice(EQUATIONS).encode()
    for _ in range(random.choice([1, 1, 2, 4])):
        data = mutated_bytes(random, data, WORDS)
    parsed = Equation.parse(data.decode(errors="replace"), ["a", "b"], ["crown"])
    parsed(dict.fromkeys(parsed.names, np.array([0, -1, 30.5, np.nan])))


TARGETS: dict[str, Callable[[Random, Path], None]] = {
    **{"model": model, "foreign": foreign},
    **{"study.toml": study_toml, "task.json": task_json, "equation": equation},
}


def attempt(target: str, number: int, folder: Path) -> str:
    """Returns "worked" or "refused". Whatever it raises is a fault."""
    try:
        with warnings.catch_warnings(action="ignore"), job_limit(1):
            TARGETS[target](Random(f"{target} {number}"), folder)
    except ZooError as error:
        if isinstance(error.__cause__, MemoryError):
            raise
        return "refused"
    return "worked"


def work(target: str, numbers: range, folder: Path, pipe: Any) -> None:
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + MORE_MEMORY,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for number in numbers:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # either signal ends the process
        signal.alarm(WALL_SECONDS)
        try:
            pipe.send(attempt(target, number, folder))
        except Exception as error:
            ours = [f for f in traceback.extract_tb(error.__traceback__) if "zoo" in f.filename]
            place = f"{Path(ours[-1].filename).name}:{ours[-1].lineno}" if ours else "the fuzzer"
            pipe.send(f"{type(error).__name__} in {place}: {ascii(str(error))[:80]}")


def outcomes(target: str, count: int, folder: Path) -> Iterator[str]:
    """A child that dies is replaced, and the next goes on after that case."""
    context, done = multiprocessing.get_context("fork"), 0
    while done < count:
        ours, theirs = context.Pipe(duplex=False)
        child = context.Process(target=work, args=(target, range(done, count), folder, theirs))
        child.start()
        theirs.close()
        while done < count:
            done += 1
            try:
                yield ours.recv()
            except EOFError:
                child.join()
                slow = -child.exitcode in (signal.SIGPROF, signal.SIGALRM)
                yield "hang" if slow else f"crash with status {child.exitcode}"
                break
        child.join()


def warm_up(target: str, folder: Path) -> None:
    """Imports and compilation count against no case's time or memory."""
    with warnings.catch_warnings(action="ignore"), job_limit(1):
        for path in model_files() if target == "model" else ():
            for as_map in (False, True):
                predict(path, path.stem, as_map)
        if target == "foreign":
            foreign_files(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", choices=TARGETS)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--only", type=int, nargs="+")
    arguments, n_faults = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as scratch:
        for target in arguments.targets or TARGETS:
            if arguments.only:
                print([attempt(target, number, Path(scratch)) for number in arguments.only])
                continue
            warm_up(target, Path(scratch))
            start, counts = time.perf_counter(), Counter()
            for number, outcome in enumerate(outcomes(target, arguments.cases, Path(scratch))):
                if outcome not in ("worked", "refused"):
                    print(f"{target} {number}: {outcome}", flush=True)
                    outcome = "faults"
                counts[outcome] += 1
            n_faults += counts["faults"]
            found = ", ".join(
                f"{counts[kind]:,} {kind}" for kind in ("worked", "refused", "faults")
            )
            print(f"{target}: {found}, in {time.perf_counter() - start:.0f} s", flush=True)
    raise SystemExit(n_faults > 0)


if __name__ == "__main__":
    main()
