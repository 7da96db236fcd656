"""What a map will cost, from a few blocks that are read, predicted and compressed in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from rasterio.io import MemoryFile
from rasterio.windows import Window

from zoo.data.dates import Date
from zoo.data.sampling import NOTHING_TO_MAP
from zoo.data.stack import GDAL_CACHE_BYTES
from zoo.data.writer import TILE, Layout, copy_as_cog, write_blocks
from zoo.mapping.engine import tile_shape
from zoo.mapping.map_files import MOSAIC
from zoo.mapping.mapper import Mapper
from zoo.runtime.errors import InputError
from zoo.runtime.measuring import Span, span, timed

_MOST_BLOCKS, _FEWEST_BLOCKS, _PREDICTED_BLOCKS = 200, 8, 4
_SECONDS_TO_READ, _SECONDS_TO_PREDICT = 1.0, 0.25
_FEWEST_CELLS = 128**2
type Block = tuple[Date | None, Window]


@dataclass(frozen=True)
class MapCost:
    """Over all dates, in CPU seconds and bytes.

    Attributes
    ----------
    cells
        Those that will be mapped.
    touched
        Those of the blocks that hold any.
    finished
        The size of the compressed map.
    """

    layout: Layout
    n_dates: int
    cells: Span
    touched: Span
    reading: Span
    predicting: Span
    writing: Span
    finished: Span
    block_bytes: int
    tile_bytes: int

    @property
    def seconds(self) -> Span:
        return self.reading + self.predicting + self.writing

    def memory(self, threads: int) -> Span:
        """Beyond the model: blocks on their way, a tile and its copies, and GDAL's cache."""
        whole = self.layout.grid.height * self.layout.grid.width * 4 * len(self.layout.names)
        most = 6 * threads * self.block_bytes + 4 * self.tile_bytes
        return span(0, most + min(2 * GDAL_CACHE_BYTES, 4 * whole))

    def disk(self, suffix: str) -> Span:
        """At its fullest: plain tiles lie beside the finished file, unless they are the output."""
        plain = 4 * len(self.layout.names) * self.touched
        if suffix == ".nc":
            return self.finished + plain
        # GDAL makes a COG's overviews, a third of its cells, in a plain file too.
        tiles = plain / self.n_dates * span(1, 1.6) * (suffix not in (MOSAIC, ".zarr"))
        return self.finished + tiles


def map_cost(mapper: Mapper, dates: Sequence[Date | None]) -> MapCost:
    """It opens every date's files, so it refuses those that mapping would."""
    stack, layout = mapper.stack, mapper.layout
    opening = sum(timed(partial(mapper.wanted, date, Window(0, 0, 1, 1)))[0] for date in dates)
    windows = stack.grid.blocks(stack.block_shape)
    count, all_cells = len(dates) * len(windows), len(dates) * stack.grid.height * stack.grid.width
    seen: list[tuple[float, int, int]] = []
    found: list[Block] = []
    for number in np.random.default_rng(0).permutation(count):
        date, window = dates[number // len(windows)], windows[number % len(windows)]
        mapper.go_to(date)
        seconds, wanted = timed(partial(mapper.wanted, date, window))
        seen.append((seconds, wanted.size, int(wanted.sum())))
        found += [(date, window)] * bool(wanted.any())
        slow = len(seen) >= _FEWEST_BLOCKS and sum(each[0] for each in seen) > _SECONDS_TO_READ
        if found and (slow or len(seen) >= _MOST_BLOCKS):
            break
    if not found:
        raise InputError(NOTHING_TO_MAP)
    times, sizes, mapped = np.array(seen).T
    cells, touched = (
        all_cells * _share(each, sizes, count) for each in (mapped, sizes * (mapped > 0))
    )
    per_cell, values = _predict(mapper, found[:_PREDICTED_BLOCKS])
    written, size = _compress(layout, values)
    height, width = np.minimum(stack.block_shape, (stack.grid.height, stack.grid.width))
    return MapCost(
        layout,
        len(dates),
        cells,
        touched,
        reading=(times.sum() / sizes.sum() * all_cells + opening) * span(0.7, 1.3),
        predicting=per_cell * cells * span(0.7, 1.3) + opening * span(0, 10),
        writing=written * span(cells[0], 1.5 * touched[1]),
        finished=size * cells * span(0.6, 1.25) + len(dates) * span(0, 20_000),
        block_bytes=8 * int(height * width) * (len(stack.names) + len(layout.names)),
        tile_bytes=4 * len(layout.names) * min(int(np.prod(tile_shape(stack))), all_cells),
    )


def _share(counted: np.ndarray, sizes: np.ndarray, n_blocks: int) -> Span:
    """Of all cells, within two standard errors of these blocks' share."""
    share, unseen = counted.sum() / sizes.sum(), 1 - len(sizes) / n_blocks
    error = np.linalg.norm(counted - share * sizes) / sizes.sum()
    # Blocks that all agree leave room for a few that do not.
    margin = max(2 * error, 1 / len(sizes)) * unseen**0.5
    return (share + span(-margin, margin)).clip(share * (1 - unseen), 1)


def _predict(mapper: Mapper, blocks: list[Block]) -> tuple[float, np.ndarray]:
    """The seconds for a mapped cell, and some cells' values as (band, cell)."""

    def predicted(date: Date | None, window: Window) -> np.ndarray:
        ((_, values, _),) = mapper.blocks(date, [window])
        return values[:, ~np.isnan(values[0])]

    wanted, seconds, parts = _FEWEST_CELLS, [], []
    # The first call imports and compiles. The second shows how many cells there is time for.
    for number, (date, block) in enumerate([blocks[0], blocks[0], *blocks]):
        window = _part(block, mapper.wanted(date, block), wanted, mapper.stack.halo)
        reading = timed(partial(mapper.wanted, date, window))[0]
        taken, values = timed(partial(predicted, date, window))
        if number == 1:
            wanted = int(wanted * max(1, _SECONDS_TO_PREDICT / taken))
        elif number > 1:
            seconds.append(max(taken - reading, taken / 2))
            parts.append(values)
    values = np.hstack(parts)
    return sum(seconds) / max(1, values.shape[1]), values


def _part(block: Window, wanted: np.ndarray, cells: int, halo: int) -> Window:
    """About so many cells around a mapped one: whole rows or, to spare the halo, a square."""
    width = min(block.width, int(cells**0.5)) if halo else block.width
    height = min(block.height, max(1, cells // width))
    mapped = np.flatnonzero(wanted)
    row, column = divmod(int(mapped[len(mapped) // 2]), block.width)
    top, left = min(row, block.height - height), min(column, block.width - width)
    return Window(block.col_off + left, block.row_off + top, width, height)


def _compress(layout: Layout, values: np.ndarray) -> tuple[float, float]:
    """The seconds and the bytes for a cell, in a COG of two tiles with its overviews."""
    window = Window(0, 0, TILE, 2 * TILE)
    block = np.array([np.resize(band, (window.height, window.width)) for band in values])
    layout = replace(layout, grid=layout.grid.part(window), block_height=TILE, classes=())
    with MemoryFile() as plain, MemoryFile() as finished:

        def write() -> None:
            write_blocks(plain.name, layout, [(window, block)], {})
            copy_as_cog(Path(plain.name), Path(finished.name), layout)

        return timed(write)[0] / block[0].size, len(finished) / block[0].size
