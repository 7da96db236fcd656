"""From a plot table and rasters to the X and y that models learn from."""

from zoo.data.plots.dropping import LEAST_SHARE_OF_A_GROUP, count_reasons
from zoo.data.plots.reading import Plots, load_plots, read_plots

__all__ = ["LEAST_SHARE_OF_A_GROUP", "Plots", "count_reasons", "load_plots", "read_plots"]
