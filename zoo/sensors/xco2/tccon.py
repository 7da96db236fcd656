"""TCCON's files, as each station's daily means."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.data.cubes.files import is_zarr
from zoo.runtime.errors import InputError
from zoo.runtime.files import PathLike
from zoo.sensors.granules import Granule, Kind, find_granules
from zoo.sensors.xco2.variables import DAY, Variables, leave_out

TCCON = Kind("TCCON files", (".nc", ".nc4"))
# Local solar time, in seconds, at which OCO-2 passes.
OVERPASS = 13.5 * 3600


def is_tccon(path: PathLike) -> bool:
    """A file with its variables, or any folder but Zarr's.

    A damaged file goes by its name, so that reading it names the damage.
    """
    path = Path(path)
    if path.is_dir():
        return not is_zarr(path)
    if path.suffix.lower() not in TCCON.suffixes:
        return False
    with suppress(InputError, OSError), Granule(path).open() as file:
        return _holds_spectra(Variables(file, str(path)))
    return bool(re.search(r"[a-z]{2}\d{8}_\d{8}\.", path.name))


def read_spectra(inputs: Sequence[PathLike], scale: str) -> pd.DataFrame:
    """`station`, `seconds`, `lon`, `lat` and `xco2` of each good spectrum, once."""
    granules = find_granules(inputs, TCCON)
    parts, strangers = [], []
    for granule in granules:
        with granule.open() as opened:
            if _holds_spectra(file := Variables(opened, str(granule))):
                # Of two releases of a spectrum, GGG2020.1 and then the later revision is taken.
                release = bool(file.find("xco2_x2007")), file.text("data_revision"), granule.name
                parts.append((release, _spectra(file, granule.name, scale)))
            else:
                strangers.append(granule)
    leave_out(strangers, granules, inputs, TCCON)
    parts.sort(key=lambda part: part[0], reverse=True)
    spectra = pd.concat([rows for _, rows in parts], ignore_index=True).dropna()
    if spectra.empty:
        raise InputError(f"{granules[0]} holds no good spectrum. Give other TCCON files.")
    return spectra.drop_duplicates(["station", "seconds"])


def daily_means(spectra: pd.DataFrame, hours: float | None) -> pd.DataFrame:
    """`station`, `date`, `lon`, `lat`, `xco2`, and the number of `spectra` within the hours.

    A day's spectra are those of one local day, even where UTC midnight falls among them. Its date
    is the UTC one of its overpass, which is what that day's soundings carry.
    """
    ahead = ((spectra["lon"].astype(float) + 180) % 360 - 180) * (DAY / 360)
    overpass = np.floor((spectra["seconds"] + ahead) / DAY) * DAY + OVERPASS - ahead
    near = (spectra["seconds"] - overpass).abs() <= 3600 * (hours or np.inf)
    dated = spectra.assign(
        date=pd.to_datetime(overpass // DAY, unit="D"),
        xco2=spectra["xco2"].astype(float).where(near),
    )
    return dated.groupby(["station", "date"], as_index=False).agg(
        lon=("lon", "median"),
        lat=("lat", "median"),
        xco2=("xco2", "mean"),
        spectra=("xco2", "count"),
    )


def _holds_spectra(file: Variables) -> bool:
    return bool(file.find("long")) and file.is_list(file.find("xco2", "xco2_x2007", "xco2_x2019"))


def _spectra(file: Variables, name: str, scale: str) -> pd.DataFrame:
    xco2, _ = file.ppm(file.xco2_name(scale))
    if file.find("flag"):  # only files that have not been screened have it
        xco2[file.stored("flag") != 0] = np.nan
    # Positions are stated to two decimals, which single precision may put in the next cell.
    lon, lat = (file.numbers(each).astype(float).round(4) for each in ("long", "lat"))
    station = file.text("long_name").strip() or re.sub(r"\d{8}_\d{8}.*", "", Path(name).stem)
    return pd.DataFrame(
        {
            "station": station or name,
            "seconds": file.seconds().round(),
            "lon": np.where(np.abs(lon) <= 360, lon, np.nan),
            "lat": np.where(np.abs(lat) <= 90, lat, np.nan),
            "xco2": xco2,
        }
    )
