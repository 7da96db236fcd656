"""The ways in which a GDAL dataset marks missing cells, besides a band's nodata value."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from zoo.data.sources.vrts import Rectangle, covered, source_rectangles

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


@dataclass(frozen=True)
class Marks:
    """Bands go by their index, from 1.

    Attributes
    ----------
    masked
        The bands that GDAL has a mask for.
    alphas
        Alpha bands. GDAL itself heeds them only in some types and numbers of bands.
    ranges, fills
        From CF attributes, which outlive a conversion to GeoTIFF as tags.
    sourced
        The parts of a VRT's band that have a source, where the others would read as 0.
    """

    masked: list[int]
    alphas: list[int]
    ranges: dict[int, tuple[float, float]]
    fills: dict[int, list[float]]
    sourced: dict[int, list[Rectangle]]

    @classmethod
    def of(cls, dataset: rasterio.DatasetReader) -> Self:
        shared, ranges, fills = dataset.tags(), {}, {}
        for index, dtype in enumerate(dataset.dtypes, 1):
            tags = shared | dataset.tags(index)
            # On floats a range is often left over from before they were scaled.
            if "int" in dtype and dataset.driver != "netCDF" and (valid := _valid_range(tags)):
                ranges[index] = valid
            if stated := _numbers(tags, "_FillValue") + _numbers(tags, "missing_value"):
                fills[index] = stated
        for index, nodata in enumerate(dataset.nodatavals, 1):
            if fills.get(index) == [nodata]:
                del fills[index]
        return cls(
            masked_bands(dataset), _alphas(dataset), ranges, fills, source_rectangles(dataset)
        )

    def hidden(
        self,
        dataset: rasterio.DatasetReader,
        indexes: Sequence[int],
        window: Window,
        values: np.ndarray,
    ) -> np.ndarray | None:
        """Which of the values, read from these bands, are missing."""
        if not (self.masked or self.alphas or self.ranges or self.fills or self.sourced):
            return None
        hidden = np.zeros(values.shape, bool)
        for alpha in self.alphas:
            hidden |= dataset.read(alpha, window=window) == 0
        for index, stored, own in zip(indexes, values, hidden, strict=True):
            if index in self.masked:
                own |= dataset.read_masks(index, window=window) == 0
            if valid := self.ranges.get(index):
                own |= (stored < valid[0]) | (stored > valid[1])
            for fill in self.fills.get(index, ()):
                with np.errstate(over="ignore"):
                    own |= stored == fill
            if index in self.sourced:
                own |= ~covered(self.sourced[index], window)
        return hidden


def masked_bands(dataset: rasterio.DatasetReader) -> list[int]:
    plain = [MaskFlags.all_valid], [MaskFlags.nodata]
    by_band = enumerate(dataset.mask_flag_enums, 1)
    return [i for i, flags in by_band if flags not in plain and MaskFlags.alpha not in flags]


def _alphas(dataset: rasterio.DatasetReader) -> list[int]:
    alphas = [i for i, kind in enumerate(dataset.colorinterp, 1) if kind == ColorInterp.alpha]
    if alphas == [4] and dataset.dtypes == ("uint8",) * 4:
        # GDAL calls the last of any four byte bands alpha, though it may be near infrared.
        if name := dataset.descriptions[3]:
            return alphas if re.search("alpha|mask|transp|opac", name, re.IGNORECASE) else []
        glance = dataset.read(4, out_shape=(16, 16))
        return [] if ((glance > 1) & (glance < 255)).sum() > (glance == 255).sum() else alphas
    return alphas if len(alphas) < dataset.count else []


def _valid_range(tags: dict[str, str]) -> tuple[float, float] | None:
    lows, highs = _numbers(tags, "valid_min"), _numbers(tags, "valid_max")
    ends = _numbers(tags, "valid_range") or [*(lows or [-np.inf]), *(highs or [np.inf])]
    stated = len(ends) == 2 and ends[0] < ends[1] and np.isfinite(ends).any()
    return (ends[0], ends[1]) if stated else None


def _numbers(tags: dict[str, str], key: str) -> list[float]:
    return [float(text) for text in _NUMBER.findall(tags.get(key, ""))]
