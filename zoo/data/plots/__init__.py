"""From a plot table and rasters to the X and y that models learn from."""

from zoo.data.plots.reading import (
    LEAST_SHARE_OF_A_GROUP,
    Plots,
    count_reasons,
    linked,
    load_plots,
    read_features,
    read_measured,
    read_plots,
)

__all__ = [
    "LEAST_SHARE_OF_A_GROUP",
    "Plots",
    "count_reasons",
    "linked",
    "load_plots",
    "read_features",
    "read_measured",
    "read_plots",
]
