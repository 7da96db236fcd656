"""What makes a study a dated one."""

from zoo.data.dates import Date, chosen_dates
from zoo.data.extraction import open_stack
from zoo.data.plots import Plots
from zoo.data.schema import TIME
from zoo.runtime.errors import InputError
from zoo.study.settings import Settings

TREND_ALONE = "trend-and-season"


def raster_dates(settings: Settings) -> list[Date]:
    if not (settings.rasters and settings.time):
        return []
    with open_stack(settings) as stack:
        return stack.dates


def is_dated(settings: Settings, plots: Plots) -> bool:
    """The plots have several dates, and so has whatever the model will predict for."""
    several = TIME in plots.X and plots.X[TIME].nunique() > 1
    return several and (bool(plots.dates) or not settings.rasters)


def offers_trend(settings: Settings, plots: Plots) -> bool:
    return settings.trend is not False and is_dated(settings, plots)


def check_dates(settings: Settings, plots: Plots) -> None:
    if settings.trend and not is_dated(settings, plots):
        raise InputError(
            "--trend needs plots of several dates in --time, and any rasters must be dated too."
        )
    if plots.dates:
        chosen_dates(plots.dates, settings.dates)
    elif settings.dates or settings.cover:
        raise InputError(
            f"--{'dates' if settings.dates else 'cover'} needs dated rasters, such as "
            "'landsat_{year}.tif', and --time."
        )
