"""Maps as xarray data: computed at once, or lazily if the input is lazy."""

import pickle
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd
import xarray
from rasterio.windows import Window

from zoo.data.dates import Date
from zoo.data.grid import slices_within
from zoo.data.sources.arrays import as_dataset
from zoo.mapping.engine import tile_shape
from zoo.mapping.mapper import Counts, Mapper
from zoo.runtime.cluster import current_cluster
from zoo.runtime.progress import counted, hidden_progress
from zoo.runtime.threads import thread_budget


def map_in_memory(mapper: Mapper, dates: Sequence[Date | None]) -> xarray.Dataset:
    stack = mapper.stack
    if any(getattr(raster, "chunks", None) for raster in stack.rasters):
        values = _lazily(mapper, dates)
    elif cluster := current_cluster():
        values = _lazily(mapper, dates).compute(scheduler=cluster.client)
        mapper.report(Counts(int(np.isfinite(values[:, 0]).sum())))
    else:
        found = [_window(mapper, date, stack.grid.whole) for date in counted(dates, "Mapping")]
        mapper.report(sum((counts for _, counts in found), Counts()))
        values = [each for each, _ in found]
    axes = getattr(stack.sources[0], "axes", None)
    maps = [as_dataset(each, mapper.layout.names, stack.grid, axes) for each in values]
    if not dates[0]:
        return maps[0]
    return xarray.concat(maps, pd.DatetimeIndex([d.start for d in dates if d], name="time"))


def _window(mapper: Mapper, date: Date | None, window: Window) -> tuple[np.ndarray, Counts]:
    values = np.full((len(mapper.layout.names), window.height, window.width), np.nan, np.float32)
    total, blocks = Counts(), mapper.stack.grid.blocks(mapper.stack.block_shape, window)
    with closing(mapper.blocks(date, blocks)) as stream:
        for block, found, counts in stream:
            total += counts
            if counts.cells:
                values[:, *slices_within(block, window)] = found
    return values, total


def _lazily(mapper: Mapper, dates: Sequence[Date | None]) -> Any:
    """As (date, band, row, column), with a chunk for each tile."""
    import cloudpickle
    import dask.array

    grid, bands = mapper.stack.grid, len(mapper.layout.names)
    chunks = dask.array.core.normalize_chunks(
        (1, bands, *tile_shape(mapper.stack)), (len(dates), bands, grid.height, grid.width)
    )
    # As bytes, which Dask sends to each worker once, and does not take for a graph to compute.
    job = dask.delayed(cloudpickle.dumps((mapper, dates)), traverse=False)
    return dask.array.map_blocks(_chunk, job, chunks=chunks, meta=np.empty((0,) * 4, np.float32))


def _chunk(job: bytes, block_info: Any = None) -> np.ndarray:
    mapper, dates = pickle.loads(job)
    (place, _), _, rows, columns = block_info[None]["array-location"]
    with mapper.stack, thread_budget(1), hidden_progress():
        values, counts = _window(mapper, dates[place], Window.from_slices(rows, columns))
    mapper.predictor.warn_of_unseen(counts.unseen, "cells")
    return values[None]
