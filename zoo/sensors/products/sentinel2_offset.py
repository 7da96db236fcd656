"""Whether a Sentinel-2 scene's numbers still hold the offset that came with baseline 04.00."""

import re
from dataclasses import dataclass
from datetime import date

import numpy as np

from zoo.runtime.errors import InputError, warn
from zoo.runtime.progress import log
from zoo.sensors.products.optical import Skipped
from zoo.sensors.products.screening import Layer
from zoo.sensors.products.sentinel2_files import Product

OFFSET, QUANTIFICATION = -1000, 10_000
_FIRST_DAY = date(2022, 1, 25)
# With the offset in, 1000 is black. Noise takes water and shadow a little below that, while
# without it nearly all vegetation is under 700 in blue or red.
_DARK, _BLACK = 700, 1000
_SOME, _MANY = 0.05, 0.3
_VEGETATION, _UNCLEAR = 4, (0, 1, 8, 9, 10, 11)


@dataclass(frozen=True)
class _Evidence:
    dark: float  # the share of clear cells that would be well below zero without the offset
    looks_shifted: bool  # there is vegetation, and next to none of it is as dark as leaves are


def choose_offset(
    product: Product, layers: list[tuple[Layer, float]], scl: Layer | None, given: int | None
) -> int:
    """What to add to the numbers. `layers` are bands, each with its factor to such numbers."""
    evidence = _look(layers, scl)
    offset, why = (given, "--offset") if given is not None else _stated(product, *layers[0])
    if offset is None:
        return _from_values(product, evidence)
    log.info(f"Its offset is {offset}, by {why}")
    if evidence and offset and evidence.dark > _SOME:
        message = (
            f"The offset of {offset}, by {why}, turns {evidence.dark:.0%} of the clear cells of "
            f"{product.name} negative. If the provider has removed it already, pass --offset 0"
        )
        if given is None and evidence.dark > _MANY:
            raise InputError(f"{message}. To remove it all the same, pass --offset {offset}.")
        warn(f"{message}.")
    if evidence and not offset and evidence.looks_shifted:
        warn(
            f"{product.name} has no offset, by {why}, but its vegetation is above 0.1 in every "
            f"band. If the offset is still in it, pass --offset {OFFSET}."
        )
    return offset


def _stated(product: Product, layer: Layer, factor: float) -> tuple[int | None, str]:
    if layer.band.offset:
        return round(layer.band.offset / layer.band.scale), "the file's own offset"
    if factor != 1:  # someone has rescaled it, so the provider's word no longer holds
        return None, ""
    names = f"{product.root.name} {product.stem}"
    # Earth Search's older collection keeps the metadata of the original, offset and all.
    if re.search(r"S2[A-Z]_\d\d?[A-Z]{3}_\d{8}_\d+_L2A", names):
        return None, ""
    if (offset := product.stated("BOA_ADD_OFFSET")) is not None:
        return round(float(offset)), "its metadata"
    named = re.search(r"_N(\d\d)(\d\d)_", product.name)
    baseline = product.stated("PROCESSING_BASELINE") or (named and f"{named[1]}.{named[2]}")
    if baseline == "99.99":  # a user's own run of Sen2Cor, of any version
        return None, ""
    if baseline:
        return OFFSET * (baseline >= "04.00"), f"baseline {baseline}"
    if re.search(r"S2[A-Z]_T\d\d[A-Z]{3}_\d{8}T\d{6}_L2A", names):
        return OFFSET, "its name from Earth Search's Collection 1"
    # A date can prove a late baseline, but not an early one, since old scenes were reprocessed.
    is_original = re.fullmatch(r"T\d\d[A-Z]{3}_\d{8}T\d{6}", product.stem)
    if is_original and product.date and product.date >= _FIRST_DAY:
        return OFFSET, "ESA's name and a date after the start of baseline 04.00"
    return None, ""


def _from_values(product: Product, evidence: _Evidence | None) -> int:
    if evidence is None:
        raise Skipped("has next to no clear cell")
    if evidence.dark > _SOME:
        log.info(f"Its offset is 0: -1000 would make {evidence.dark:.0%} of its cells negative")
        return 0
    if not evidence.looks_shifted:
        raise InputError(
            f"Neither the names nor the values of {product.name} tell whether it holds the offset "
            f"of baseline 04.00. Put its MTD_MSIL2A.xml beside it, or pass --offset {OFFSET} for "
            "ESA's numbers from that baseline on, or --offset 0 for older or harmonised ones."
        )
    warn(
        f"The baseline of {product.name} is unknown. Its vegetation is above 1000 in every band, "
        f"so the offset is removed. Confirm that with --offset {OFFSET}, or pass --offset 0."
    )
    return OFFSET


def _look(layers: list[tuple[Layer, float]], scl: Layer | None) -> _Evidence | None:
    glances = [(*layer.glance(), factor) for layer, factor in layers]
    grid = glances[0][1]
    x, y = grid.coordinates(*(np.indices((grid.height, grid.width)).reshape(2, -1) + 0.5))

    def at_cells(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
        return np.where(cells >= 0, values.ravel()[cells], np.nan)

    darkest = np.min([at_cells(v, own.cells(x, y)) * factor for v, own, factor in glances], axis=0)
    classes = np.full(len(x), -1.0)
    if scl is not None:
        codes, own = scl.glance()
        classes = at_cells(codes, own.cells(x, y))
    clear = np.isfinite(darkest + classes) & ~np.isin(classes, _UNCLEAR)
    if not clear.any():
        return None
    leaves = darkest[clear & (classes == _VEGETATION)]
    # Only the visible bands are dark over leaves.
    has_visible = layers[0][0].band.name in ("blue", "green", "red")
    return _Evidence(
        float(np.mean(darkest[clear] < _DARK)),
        bool(has_visible and leaves.size and np.mean(leaves < _BLACK) < _SOME),
    )
