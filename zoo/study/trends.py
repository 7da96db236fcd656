"""Trends through a dated study's maps, or through any other series."""

import os
from functools import wraps
from pathlib import Path
from typing import Any

from zoo.data.cubes.files import cube_paths
from zoo.dynamics import trend as trends
from zoo.runtime.errors import InputError


@wraps(trends.trend)
def trend(series: Any, out: Any = None, *, against: Any = None, **options: Any) -> Any:
    return trends.trend(_maps_of(series), out, against=_maps_of(against), **options)


def _maps_of(series: Any) -> Any:
    """A study stands for its maps. Anything else stays as it is."""
    if isinstance(series, list | tuple) and len(series) == 1:
        series = series[0]
    path = getattr(series, "folder", series)
    if not (isinstance(path, str | os.PathLike) and Path(path).is_dir()) or cube_paths(str(path)):
        return series
    # The rest of a study brings in the models, which take a second to import.
    from zoo.study import folder

    if not Path(path, folder.SUMMARY).is_file():
        raise InputError(
            f"{path} is no finished study. Give the folder that `zoo run` wrote, or the files in "
            f"this one, as in '{Path(path, 'agb_{year}.tif')}'."
        )
    if (maps := folder.map_of(path)).name == folder.MAP:
        raise InputError(
            f"The study {path} has no maps by date. Run it with --time, and with rasters that "
            "have dates, such as 'landsat_{year}.tif'."
        )
    return maps
