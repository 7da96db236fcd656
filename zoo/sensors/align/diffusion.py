"""Filling gaps with ForestDiffusion's variance-preserving diffusion (VP-SDE)."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec

import numpy as np

from zoo.data.dates import Date
from zoo.runtime.errors import InputError
from zoo.runtime.threads import native_threads, thread_count

MOST_VALUES = 20_000_000
SAMPLE = 2000  # rows with a value, for each band
DRAWS = 4  # a single draw would double the squared error
# The number of noise levels matters most, so it is ForestDiffusion's own and the rest is lighter.
SETTINGS = {"n_t": 50, "duplicate_K": 10, "n_estimators": 25, "max_depth": 6}
_ROWS_AT_ONCE = 50_000


def check_diffusion(values: int) -> None:
    if values > MOST_VALUES:
        raise InputError(
            f"--fill diffusion takes up to {MOST_VALUES:,} values (cells × dates × bands with "
            f"dates), and this has {values:,}. Use --fill interpolate, or a smaller area, fewer "
            "--dates or a coarser --resolution."
        )
    if find_spec("ForestDiffusion") is None:
        raise InputError(
            "--fill diffusion needs ForestDiffusion. In carbon-zoo's folder, run: "
            "pip install '.[diffusion]'"
        )


class Diffusion:
    """The joint distribution of the bands with gaps, given the others, the place and the time.

    Attributes
    ----------
    empty
        The bands without any value, in which case nothing is fitted.
    """

    def __init__(
        self, frames: Iterable[np.ndarray], dates: Sequence[Date], bands: int, seed: int
    ) -> None:
        self._seed, self._first, self._cells = seed, dates[0].start, 0
        rows, self._gappy, self.empty = self._sample(frames, dates, bands)
        if len(self.empty) or not self._gappy.any():
            return
        from ForestDiffusion import ForestDiffusionModel

        # Over few rows, XGBoost's threads mostly wait for each other.
        threads = thread_count() if self._cells >= _ROWS_AT_ONCE else 1
        with _global_seed(seed), native_threads(threads):
            self._model = ForestDiffusionModel(
                rows[:, self._gappy],
                X_covs=rows[:, ~self._gappy],
                diffusion_type="vp",
                p_in_one=False,  # one model for all bands fails if there is only one
                seed=seed,
                n_jobs=1,
                nthread=threads,
                **SETTINGS,
            )

    def fill(self, values: np.ndarray, date: Date) -> None:
        """Set the gaps of one date's (band, row, column) to the mean of a few draws."""
        flat = values.reshape(len(values), -1)
        cells = np.flatnonzero(np.isnan(flat).any(axis=0))
        bands = np.flatnonzero(self._gappy)[:, None]
        for start in range(0, len(cells), _ROWS_AT_ONCE):
            part = cells[start : start + _ROWS_AT_ONCE]
            rows = np.tile(self._rows(values, part, date), (DRAWS, 1))
            # impute() unscales its result, but does not scale what it is given.
            scaled = self._model.scaler.transform(rows[:, self._gappy])
            with _global_seed([self._seed, date.start.toordinal(), start]):
                drawn = self._model.impute(X=scaled, X_covs=rows[:, ~self._gappy])
            mean, known = drawn.reshape(DRAWS, len(part), -1).mean(axis=0).T, flat[bands, part]
            flat[bands, part] = np.where(np.isnan(known), mean, known)

    def _rows(self, values: np.ndarray, cells: np.ndarray, date: Date) -> np.ndarray:
        place = np.divmod(cells, values.shape[2])
        time = np.full(len(cells), (date.start - self._first).days)
        return np.column_stack([values[:, *place].T, *place, time]).astype(float)

    def _sample(
        self, frames: Iterable[np.ndarray], dates: Sequence[Date], bands: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, which of their columns have gaps anywhere, and the bands that are all gaps.

        Each band keeps the rows with the lowest random keys among those where it has a value. So
        a sparse band is sampled as well as a full one, and full ones share their rows.
        """
        random = np.random.default_rng(self._seed)
        rows, keys, gappy = np.empty((0, bands + 3)), np.empty(0), np.zeros(bands, bool)
        for values, date in zip(frames, dates, strict=True):
            known = ~np.isnan(values).reshape(len(values), -1)
            self._cells = known.shape[1]
            new_keys = random.random(self._cells)
            cells = _lowest(new_keys, known)
            new_rows = self._rows(values, cells, date)
            rows, keys = np.vstack([rows, new_rows]), np.append(keys, new_keys[cells])
            kept = _lowest(keys, ~np.isnan(rows[:, :bands].T))
            rows, keys, gappy = rows[kept], keys[kept], gappy | ~known.all(axis=1)
        has_value = ~np.isnan(rows[:, :bands].T)
        chosen = _lowest(keys, has_value[gappy]) if gappy.any() else slice(0)
        return rows[chosen], np.pad(gappy, (0, 3)), np.flatnonzero(~has_value.any(axis=1))


def _lowest(keys: np.ndarray, known: np.ndarray) -> np.ndarray:
    order = np.argsort(keys)
    return np.unique(np.concatenate([order[band[order]][:SAMPLE] for band in known]))


@contextmanager
def _global_seed(seed: int | list[int]) -> Iterator[None]:
    """ForestDiffusion draws from NumPy's global generator, which the caller gets back as it was."""
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002
