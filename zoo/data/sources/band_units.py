"""Whether two bands state the same unit. Nothing is converted."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from zoo.data.sources.base import Band
from zoo.runtime.errors import InputError

_SPELLINGS = {
    "m": "meter metre",
    "cm": "centimeter centimetre",
    "mm": "millimeter millimetre",
    "km": "kilometer kilometre",
    "ft": "foot feet",
    "deg": "degree °",
    "rad": "radian",
    "k": "kelvin degk",
    "c": "celsius degc",
    "%": "percent percentage pct",
    "db": "decibel",
    "mg": "t ton tonne megagram",
    "ha": "hectare",
    "yr": "year",
    "d": "day",
}
_SYMBOLS = {word: symbol for symbol, words in _SPELLINGS.items() for word in words.split()}
_SAYS_NOTHING = {"", "1", "-", "none", "n/a", "na", "unknown", "unitless", "dimensionless"}


def check_units(bands: Iterable[Band], owner: str, expected: Mapping[str, str], where: str) -> None:
    """`where` says who has the expected units, such as "in training"."""
    for band in bands:
        if band.unit and (other := expected.get(band.name)) and band.unit != other:
            factors = _factors(band.unit), _factors(other)
            if all(factors) and factors[0] != factors[1]:
                raise InputError(
                    f"The band {band.name!r} is in {band.unit!r} in {owner}, but in {other!r} "
                    f"{where}. Convert it or, if only the label differs, correct that with: "
                    f"rio edit-info FILE --bidx N --units {other!r}"
                )


def _factors(unit: str) -> list[tuple[str, int]]:
    """The same for `t/ha`, `Mg ha-1` and `tonnes per hectare`."""
    text = unicodedata.normalize("NFKC", unit).lower().replace("−", "-").strip()
    if text in _SAYS_NOTHING:
        return []
    text = re.sub(r"\^|\*\*|(°|deg(rees?)?)[ _]*(?=celsius|kelvin|[ck]\b)", "", text)
    factors = []
    for per, word, power in re.findall(r"(/ *|\bper +)?([^\W\d_]+|[%°]|[\d.]+)(-?\d+)?", text):
        symbol = _SYMBOLS.get(word) or _SYMBOLS.get(word.removesuffix("s"), word)
        factors.append((symbol, int(power or 1) * (-1 if per else 1)))
    return sorted(factors)
