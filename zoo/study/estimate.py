"""A dry run: the checks of a study or a prediction, and what it will take on this machine."""

import io
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.cubes.writer import check_cube_grid
from zoo.data.tables import Table, check_table_suffix, is_table
from zoo.mapping.costs import MapCost, map_cost
from zoo.mapping.map_files import CUBES, outputs_of
from zoo.mapping.predictor import Predictor
from zoo.mapping.rasters import opened_map
from zoo.mapping.tables import rows_to_predict
from zoo.report.estimates import estimate_facts
from zoo.report.words import size_of
from zoo.runtime.cluster import on_this_machine, with_scheduler
from zoo.runtime.display import Shown, as_html
from zoo.runtime.errors import InputError, warn
from zoo.runtime.files import PathLike, one_or_more
from zoo.runtime.measuring import Span, free_disk, memory_in_use, memory_of_machine, span, timed
from zoo.runtime.outputs import check_outputs
from zoo.runtime.progress import hidden_progress, log
from zoo.runtime.threads import job_limit, thread_count
from zoo.study import folder
from zoo.study.costs import StudyCosts
from zoo.study.jobs import checked_plan, study_outputs
from zoo.study.plan import Plan

type Range = tuple[float, float]
# What timing small pieces cannot see, such as caches and other settings in later trials.
_MARGIN = span(0.75, 1.3)
_FIGURES, _TIMED_ROWS = span(10, 30), 20_000


@dataclass(frozen=True)
class Estimate(Shown):
    """What a job will work on, and what it will take. A pair is the least and the most expected.

    Attributes
    ----------
    steps
        The seconds of each step on `threads` idle cores of this machine. `seconds` is their sum.
    memory
        The most bytes in use at once, by all processes together.
    disk, output
        The bytes on disk at the fullest, and at the end. `free_disk` is the room there is now.
    rows, dropped
        The plots or table rows that will be used, and the others by reason.
    grid, mapped_cells
        The map's rows and columns, and the cells that will get a value, over all `dates`.
    """

    steps: dict[str, Range]
    threads: int
    memory: Range
    disk: Range
    output: Range
    free_disk: int
    features: tuple[str, ...]
    rows: int | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    models: tuple[str, ...] = ()
    folds: str | None = None
    grid: tuple[int, int] | None = None
    mapped_cells: Range | None = None
    dates: tuple[str, ...] = ()

    def _repr_html_(self) -> str:
        return as_html("Estimate", estimate_facts(self))

    @property
    def seconds(self) -> Range:
        return _pair(np.sum([*self.steps.values()], axis=0))


@with_scheduler
def estimate_run(
    plots: PathLike | pd.DataFrame,
    *,
    jobs: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Estimate:
    """Check the inputs of `run` as it would, and estimate its cost. Nothing is written."""
    settings, shapes, files = study_outputs(plots, options)
    check_outputs(files, overwrite, settings.input_files)
    out, threads = Path(str(settings.out)), thread_count(jobs)
    with job_limit(jobs):
        reading, (plan, *_) = timed(partial(checked_plan, plots, settings, shapes))
    # Whatever the small fits and their maps warn of need not hold for the real ones.
    with _measuring(), warnings.catch_warnings(action="ignore"):
        study, (figure, picture) = StudyCosts(plan, threads), _figure_cost(plan)
        steps = {
            "fitting": study.fitting(),
            "validating": study.validating(),
        }
        mapping, table_bytes = study.map_cost(), study.table_bytes()
        output = study.size + table_bytes + _FIGURES * picture * span(0.5, 2.5)
        # The folds' results are kept on disk, so that the study can resume.
        disk, memory = output + study.held * span(0, 2), study.memory()
        if mapping:
            steps |= {"mapping": mapping.seconds, "totals": study.totals(mapping)}
            maps = 2 if len(plan.dates) > 1 else 0  # of the change and of the trend
            finished = mapping.finished * (1 + span(0, 2 * maps) / mapping.n_dates)
            suffix = Path(folder.map_name(plan.dates)).suffix
            disk += mapping.disk(suffix) + finished - mapping.finished
            output, memory = output + finished, memory + mapping.memory(threads)
        steps["report"] = _FIGURES * figure * span(1, 2) + study.explaining()
    # Scoring and writing the predictions go over all plots, much as reading them does.
    estimate = _estimate(reading * span(1, 3), steps, threads, memory, disk, output, out)
    return replace(
        _with_map(estimate, mapping, plan.dates),
        features=tuple(plan.settings.features),
        rows=len(plan.y),
        dropped={str(k): int(n) for k, n in plan.plots.dropped.value_counts().items()},
        models=tuple(plan.candidates),
        folds=plan.folds.scheme,
    )


@with_scheduler
def estimate_predict(
    model: Any,
    inputs: Sequence[PathLike],
    out: PathLike,
    *,
    jobs: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Estimate:
    """Check the inputs of `zoo predict` as it would, and estimate its cost. Nothing is written.

    `inputs` are rasters, one table, or both. `options` are those of `predict_raster` or, with a
    table, of `predict_table`.
    """
    inputs = one_or_more(inputs)
    files, threads = [model] * isinstance(model, str | os.PathLike), thread_count(jobs)
    if tables := [each for each in inputs if is_table(each)]:
        check_table_suffix(out)
        check_outputs({"": Path(out)}, overwrite, [*files, *inputs])
        rasters = [each for each in inputs if each != tables[0]]
        with _measuring():
            return _of_table(model, tables[0], Path(out), threads, rasters=rasters, **options)
    loading, predictor = timed(partial(Predictor, model, options.pop("missing", None), True))
    with _measuring(), opened_map(predictor, inputs, out, **options) as (mapper, dates, paths):
        outputs, folders = outputs_of(paths)
        check_outputs(outputs, overwrite, [*files, *mapper.stack.files], folders, Path(out))
        if (suffix := paths[0].suffix.lower()) in CUBES:
            check_cube_grid(mapper.stack.grid)
        cost = map_cost(mapper, dates)
        memory = memory_in_use() * span(0.7, 1.1) + cost.memory(threads)
    steps, disk = {"mapping": cost.seconds}, cost.disk(suffix)
    estimate = _estimate(
        loading * span(1, 2), steps, threads, memory, disk, cost.finished, paths[0]
    )
    features = tuple(predictor.inputs.values())
    return replace(_with_map(estimate, cost, dates), features=features)


def _of_table(model: Any, table: PathLike, out: Path, threads: int, **options: Any) -> Estimate:
    predictor = Predictor(model, options.pop("missing", None))
    reading, rows = timed(partial(Table.read, table))
    binding, (frame, wanted) = timed(partial(rows_to_predict, predictor, rows, **options))
    count, some = int(wanted.sum()), frame[wanted][:_TIMED_ROWS]
    predictor.predict(some[:100])
    predicting, values = timed(partial(predictor.predict, some))
    shown = pd.DataFrame(rows.rows[: len(some)]).reset_index(drop=True)
    writing, text = timed(pd.concat([shown, pd.DataFrame(values.T)], axis=1).to_csv)
    more = len(frame) / len(some)
    size = len(text) * more * (span(0.8, 1.2) if out.suffix.lower() == ".csv" else span(0.1, 3))
    memory = memory_in_use() * span(0.8, 1.1) + frame.size * span(0, 64)
    steps = {"predicting": predicting * count / len(some) * span(0.7, 1.3)}
    alone = (reading + binding) * span(1, 1.5) + writing * more * span(0.1, 1.5)
    return replace(
        _estimate(alone, steps, threads, memory, size, size, out),
        features=tuple(predictor.inputs.values()),
        rows=count,
        dropped={"no value": len(frame) - count} if count < len(frame) else {},
    )


@contextmanager
def _measuring() -> Iterator[None]:
    """On one thread, since idle threads spin, and that counts as CPU time."""
    log.info("Timing small pieces of the work.")
    with on_this_machine(), job_limit(1), hidden_progress():
        yield


def _figure_cost(plan: Plan) -> tuple[float, int]:
    """The seconds and the bytes of one of the report's figures."""
    from zoo.report.residuals import plot_observed_predicted

    y = plan.y[:_TIMED_ROWS]
    table = pd.DataFrame({"observed": y, "prediction": y[::-1], "lower": y, "upper": y})

    def draw() -> int:
        plot_observed_predicted(table, "").savefig(png := io.BytesIO(), format="png")
        return png.tell()

    draw()  # the first loads fonts
    return timed(draw)


def _estimate(
    alone: Span,
    shared: dict[str, Span],
    threads: int,
    memory: Span,
    disk: Span,
    output: Span,
    out: Path,
) -> Estimate:
    """From the CPU seconds that one core does `alone`, and those of the steps that cores share."""
    cores = min(threads, os.process_cpu_count() or 1)
    # Some cores wait at the end of each round of tasks.
    speeds = span(cores, cores**0.7)
    steps = {"inputs and outputs": alone} | {k: v * _MARGIN / speeds for k, v in shared.items()}
    free = free_disk(out)
    needs = f"{size_of(disk[0])} to {size_of(disk[1])} of disk, and {out} has {size_of(free)} free"
    if disk[0] > free:
        raise InputError(f"The job needs {needs}. Make room, or choose another --out.")
    if disk[1] > free:
        warn(f"The job may fill the disk: it needs {needs}.")
    if memory[1] > memory_of_machine():
        warn(
            f"The job may need {size_of(memory[1])} of memory, and this machine has "
            f"{size_of(memory_of_machine())}. Fewer --jobs need less."
        )
    seconds = {name: _pair(each) for name, each in steps.items()}
    return Estimate(seconds, threads, _pair(memory), _pair(disk), _pair(output), free, ())


def _with_map(estimate: Estimate, cost: MapCost | None, dates: Sequence[Any]) -> Estimate:
    if cost is None:
        return estimate
    grid, named = cost.layout.grid, tuple(str(date) for date in dates if date)
    cells = _pair(cost.cells.round())
    return replace(estimate, grid=(grid.height, grid.width), mapped_cells=cells, dates=named)


def _pair(values: Span) -> Range:
    return float(values[0]), float(values[1])
