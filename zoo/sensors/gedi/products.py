"""What each product holds."""

from collections.abc import Mapping
from dataclasses import dataclass

from zoo.runtime.errors import InputError, listing
from zoo.sensors.gedi.beams import Beam


@dataclass(frozen=True)
class Product:
    """`flags` gives, for a rule, its flag under the name of each version, newest first."""

    name: str
    value: str
    columns: tuple[str, ...]
    flags: Mapping[str, tuple[str, ...]]


_L2_QUALITY = ("l2a_quality_flag_rel3", "l2a_quality_flag", "l2_quality_flag")
PRODUCTS = {
    product.name: product
    for product in (
        Product(
            "L4A",
            "agbd",
            ("agbd", "agbd_se"),
            {
                "run": ("l2_algrunflag", "algorithm_run_flag"),
                "l2-quality": _L2_QUALITY,
                "quality": ("l4a_quality_flag_rel3", "l4_quality_flag"),
            },
        ),
        Product(
            "L2B",
            "cover",
            ("cover", "pai", "fhd_normal", "rh100"),
            {
                "run": ("l2_algrunflag", "algorithmrun_flag"),
                "l2-quality": _L2_QUALITY,
                "quality": ("l2b_quality_flag_rel3", "l2b_quality_flag"),
            },
        ),
        Product("L2A", "rh98", (), {"quality": ("l2a_quality_flag_rel3", "quality_flag")}),
    )
}


def product_in(beam: Beam) -> str | None:
    return next((name for name, product in PRODUCTS.items() if product.value in beam), None)


def check_one_product(granules: Mapping[str, object]) -> None:
    """`granules` has an example for each product found."""
    if len(granules) > 1:
        raise InputError(
            f"The granules are of several products: {listing(sorted(granules))}. A table holds "
            "one. Choose it with --product."
        )
    for name, granule in granules.items():
        if name not in PRODUCTS:
            raise InputError(f"{granule} is GEDI {name}. Give granules of {listing(PRODUCTS)}.")
