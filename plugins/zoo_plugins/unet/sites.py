"""Windows around labels, each read once. They wait on disk if they are too many for memory."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from rasterio.windows import Window
from scipy.spatial import KDTree

from zoo.data.scene import Scene
from zoo.runtime.tasks import map_on_threads

MOST_BYTES_IN_MEMORY = 2**30
_CELLS_AT_ONCE = 40_000
# A site's last two channels.
TARGET, WEIGHT = -2, -1


@dataclass(frozen=True)
class Sites:
    """For each site, its window's first row and column, and the labels that count in it.

    The grid is cut into squares, and each square with labels is a site. Its window is a patch with
    room to move by an eighth of its side, which always leaves the square's own labels inside.
    """

    side: int
    places: np.ndarray
    y: np.ndarray
    corners: np.ndarray
    labels: list[np.ndarray]

    @classmethod
    def around(cls, places: np.ndarray, y: np.ndarray, patch: int, shared: bool) -> Sites:
        """`places` are rows and columns. If `shared`, a label counts in every window it is in."""
        side, square = patch + patch // 4, patch - patch // 4
        by_square = pd.DataFrame(places).groupby([*(places // square).T])
        corners = (by_square.min() + by_square.max() + 1).to_numpy() // 2 - side // 2
        labels = [by_square.indices[key] for key in by_square.min().index]
        if shared:
            near = KDTree(places).query_ball_point(corners + (side - 1) / 2, side / 2, p=np.inf)
            labels = [np.array(each) for each in near]
        return cls(side, places, y, corners, labels)

    def only(self, chosen: np.ndarray) -> Sites:
        labels = [self.labels[site] for site in chosen]
        return Sites(self.side, self.places, self.y, self.corners[chosen], labels)

    def read(
        self, scene: Scene, names: tuple[str, ...], encode: Callable, n_channels: int
    ) -> np.ndarray:
        """As (site, row, column, channel), ending in the mean label and its weight.

        A label's weights add up to one over the sites. Cells without one have the weight 0.
        """
        shape = (len(self.corners), self.side, self.side, n_channels + 2)
        if 4 * np.prod(shape) <= MOST_BYTES_IN_MEMORY:
            store = np.zeros(shape, np.float32)
        else:
            with tempfile.TemporaryFile() as file:  # the map keeps it for as long as it lives
                store = np.memmap(file, np.float32, "w+", shape=shape)
        shares = 1 / np.bincount(np.concatenate(self.labels)).clip(1)

        def fill(sites: np.ndarray) -> None:
            corners = self.corners[sites].tolist()
            windows = [Window(left, top, self.side, self.side) for top, left in corners]
            store[sites, ..., :TARGET] = encode(np.stack([scene.read(w, names) for w in windows]))
            for site in sites:
                own = self.labels[site]
                where = tuple((self.places[own] - self.corners[site]).T)
                target, weight = store[site, ..., TARGET], store[site, ..., WEIGHT]
                np.add.at(weight, where, shares[own])
                np.add.at(target, where, shares[own] * self.y[own] / weight[where])

        order = scene.reading_order(*self.corners.T)
        count = max(1, _CELLS_AT_ONCE // self.side**2)
        list(map_on_threads(fill, np.split(order, range(count, len(order), count))))
        return store
