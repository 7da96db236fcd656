"""A finished study, or the plots for a new one, ready for more analysis."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from zoo.data.cubes.files import is_zarr
from zoo.data.sources.patterns import files_named
from zoo.data.tables import is_table
from zoo.mapping.rasters import Map, predict_raster
from zoo.runtime.cluster import current_cluster
from zoo.runtime.errors import InputError, warn
from zoo.runtime.files import PathLike, scratch_folder
from zoo.runtime.progress import log
from zoo.storage.model_file import load
from zoo.study import folder
from zoo.study.plan import Plan
from zoo.study.settings import ANALYSIS_OPTIONS, Settings
from zoo.uncertainty.calibrated import Calibrated

type Source = PathLike | pd.DataFrame | folder.Study


@dataclass(frozen=True)
class Opened:
    """The plan, and the study's folder and model if there are any."""

    plan: Plan
    folder: Path | None = None
    fitted: Calibrated | None = None

    @cached_property
    def model(self) -> Calibrated:
        return self._stored or self.plan.fit()

    @contextmanager
    def map_file(self) -> Iterator[Path]:
        """The model's map: the study's own, or else one made for the moment."""
        if self.folder and self._stored and files_named(str(own := folder.map_of(self.folder))):
            if folder.map_hash(own) == folder.summary_of(self.folder).get("map_hash"):
                yield own
                return
            warn(f"{own} has changed since the study. The model's own map is summed instead.")
        # A cluster's workers cannot see this machine's temporary folder.
        shared = scratch_folder(Path.cwd()) if current_cluster() else tempfile.TemporaryDirectory()
        with shared as scratch:
            yield write_maps(self.plan, self.model, Path(scratch)).path

    def held_out_intervals(self) -> pd.DataFrame:
        """The table of predictions.csv: the study's own, or else made now."""
        plan = self.plan
        if self.folder and self.model.level == plan.settings.level:
            return pd.read_csv(self.folder / folder.PREDICTIONS)
        return plan.with_table_rows(plan.validate(plan.folds).require_any().predictions["model"])

    @cached_property
    def _stored(self) -> Calibrated | None:
        if self.fitted or not self.folder:
            return self.fitted
        model = load(self.folder / folder.MODEL)
        # A model of format 1 lacks its plots' errors. Fitting it again gives them.
        return None if model.held_out_ is None else model


def write_maps(plan: Plan, model: Calibrated, into: Path) -> Map:
    log.info(f"Mapping {len(plan.dates):,} dates." if len(plan.dates) > 1 else "Mapping.")
    settings, path = plan.settings, into / folder.map_name(plan.dates)
    return predict_raster(
        model, settings.rasters, path, dates=settings.dates, mask=settings.mask, overwrite=True
    )


def study_folder_of(source: Any) -> Path | None:
    """The folder, if the source is a finished study, or its map or model."""
    if isinstance(source, folder.Study):
        return source.folder
    if isinstance(source, pd.DataFrame):
        return None
    path = Path(source)
    own = path.name in (folder.MAP, folder.CUBE, folder.MODEL) and path.is_file()
    inside = path.parent if own or path.name == folder.YEARLY_MAPS else path
    if (inside / folder.SUMMARY).is_file() and (inside / folder.SETTINGS).is_file():
        return inside
    if path.is_dir() and not is_zarr(path):
        raise InputError(f"{path} is no finished study. Give the folder that `zoo run` wrote.")
    if path.suffix == ".zoo":
        raise InputError(
            f"{path} has no plots with it. Give the folder that `zoo run` wrote, or the plots "
            "with the options of `zoo fit`."
        )
    return None


def settings_of(source: Source, options: dict[str, Any]) -> Settings:
    """The settings of a study or of plots. A finished study takes only options that fit nothing."""
    if (finished := study_folder_of(source)) is None:
        assert not isinstance(source, folder.Study)
        return Settings.gather(source, options)
    Settings.checked(**options)
    remedy = f"To fit anew, give {finished / folder.SETTINGS} in place of the study."
    refuse_options(options, ANALYSIS_OPTIONS, f"{finished} is fitted already", remedy)
    if isinstance(source, folder.Study):
        return source.plan.settings.overridden(options)
    return Settings.gather(finished / folder.SETTINGS, options)


def input_files(source: PathLike, options: dict[str, Any]) -> list[Path]:
    """What an output must not replace."""
    if is_foreign_map(source, options):
        return [
            *map(Path, files_named(str(source))),
            *Settings.checked(zones=options.get("zones")).input_files,
        ]
    settings = settings_of(source, {k: v for k, v in options.items() if k != "jobs"})
    study = study_folder_of(source)
    own = (
        [study / name for name in folder.files_of(study) if name != folder.TOTALS] if study else []
    )
    return settings.input_files + own


def is_foreign_map(source: Source, options: dict[str, Any]) -> bool:
    """A raster is one, unless a target says that it holds labels."""
    if isinstance(source, pd.DataFrame) or study_folder_of(source) or "target" in options:
        return False
    return not (is_table(str(source)) or Path(str(source)).suffix.lower() in (".toml", ".dat"))


def refuse_options(
    given: Iterable[str], allowed: Iterable[str], reason: str, remedy: str = "Leave it out."
) -> None:
    if unused := set(given) - set(allowed):
        raise InputError(f"{reason}: --{min(unused).replace('_', '-')} does not apply. {remedy}")


def open_study(source: Source, settings: Settings) -> Opened:
    finished = study_folder_of(source)
    if finished is None:
        return Opened(Plan.make(source, settings))
    summary = folder.summary_of(finished)
    for path in settings.model_files:
        recorded = summary["input_hashes"].get(str(path.resolve()))
        if recorded not in (None, folder.sha256(path)):
            raise InputError(
                f"{path} has changed since {finished} was made. Put the old file back, or run the "
                "study again."
            )
    if isinstance(source, folder.Study):
        return Opened(source.plan.with_settings(settings), finished, source.model)
    # Rasters of later dates may have arrived since.
    settings = settings.overridden({"dates": summary.get("dates", ())})
    settled = pd.read_csv(finished / folder.DROPPED, index_col="row")["reason"]
    plan = Plan.make(source, settings, settled=settled)
    if len(plan.y) != summary["n_plots"]:
        raise InputError(
            f"{finished} had {summary['n_plots']} plots, but its rasters now give "
            f"{len(plan.y)}. Put its files back as they were, or run the study again."
        )
    return Opened(plan, finished)
