"""A raster of sparse labels, such as gridded GEDI shots, as a table of plots."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window

from zoo.data.names import find_name
from zoo.data.nodata import Nodata
from zoo.data.options import PlotOptions
from zoo.data.stack import Stack
from zoo.data.tables import Table
from zoo.runtime.errors import InputError, choices
from zoo.runtime.files import existing_file
from zoo.runtime.tasks import map_on_threads

MOST_LABELS = 2_000_000


def is_label_raster(source: Any) -> bool:
    suffix = "" if isinstance(source, pd.DataFrame) else Path(str(source)).suffix.lower()
    return suffix in (".tif", ".tiff", ".vrt")


def read_labels(source: Any, options: PlotOptions, stored: bool = False) -> Table:
    """A row for each cell that has the target, row by row, with a column for each band.

    A `stored` study has already trained on any zeros, so they are not asked about again.
    """
    import geopandas

    nodata = Nodata.parse(options.nodata).for_target()
    with Stack(existing_file(source), nodata=nodata.entries) as stack:
        if (target := find_name(options.target, stack.names)) is None:
            raise InputError(
                f"Name the band of {source} that holds the labels with --target. "
                + choices(options.target or "", stack.names)
            )
        grid, parts, count = stack.grid, [], 0

        def labelled(window: Window) -> pd.DataFrame:
            values = stack.read(window)
            rows, columns = np.nonzero(~np.isnan(values[stack.names.index(target)]))
            cells = (rows + window.row_off) * grid.width + columns + window.col_off
            return pd.DataFrame(values[:, rows, columns].T, cells, stack.names)

        for part in map_on_threads(labelled, grid.blocks(stack.block_shape)):
            parts.append(part)
            if (count := count + len(part)) > MOST_LABELS:
                raise InputError(
                    f"{source} has over {MOST_LABELS:,} labelled cells. If a value marks the "
                    f"others, give it as --nodata {target}=VALUE. Else keep a sample of them."
                )
    if not count:
        raise InputError(f"No cell of {source} has a value for {target!r}. Check --nodata.")
    table = pd.concat(parts).sort_index()
    zeros = (table[target] == 0).mean()
    stated = stored or any(name and find_name(name, [target]) for name in nodata.declared)
    if count == grid.height * grid.width and zeros > 0.5 and not stated:
        raise InputError(
            f"{source} has no nodata, and {zeros:.0%} of {target!r} is 0. If those cells are "
            f"unlabelled, pass --nodata {target}=0. If they are real zeros, pass --nodata "
            f"{target}=none."
        )
    rows, columns = np.divmod(table.index.to_numpy(), grid.width)
    points = geopandas.points_from_xy(*grid.coordinates(rows + 0.5, columns + 0.5), crs=grid.crs)
    return Table(geopandas.GeoDataFrame(table.reset_index(drop=True), geometry=points), str(source))
