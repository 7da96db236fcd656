"""Longitudes and latitudes as a GPS receiver shows them: 47°12'30"N, N47 12.5 or 15.2° E."""

import numpy as np

from zoo.data.tables.cells import is_number
from zoo.data.tables.table import Table
from zoo.runtime.errors import InputError

_PART = r"\d{1,3}(?:[.,]\d+)?"
_ANGLE = (
    rf"^(?P<before>[NSEW])?\s*(?P<sign>[-+−])?(?P<degrees>{_PART})"
    rf"(?:[°º˚:\s]+(?P<minutes>{_PART})(?:['′’´:\s]+(?P<seconds>{_PART}))?)?"  # noqa: RUF001
    r"""[°º˚'′’´"″”\s]*(?P<after>[NSEW])?$"""  # noqa: RUF001
)


def read_coordinate(table: Table, name: str, hemispheres: str) -> np.ndarray:
    """Plain numbers, or angles. `hemispheres` is "EW" or "NS"."""
    if table.rows[name].dtype.kind in "iuf":
        return table.numbers(name)
    text = table.text(name)
    parts = text[text.notna() & ~is_number(text)].str.upper().str.extract(_ANGLE)
    letter = parts["before"].fillna(parts["after"])
    if len(crossed := text[letter.index[letter.notna() & ~letter.isin([*hemispheres])]]):
        raise InputError(
            f"{table.label}: column {name!r} holds {crossed.iloc[0]!r} in data row "
            f"{crossed.index[0] + 1}, so longitude and latitude are swapped. Correct that."
        )
    degrees, minutes, seconds = (
        parts[part].str.replace(",", ".").astype("Float64").astype(float)
        for part in ("degrees", "minutes", "seconds")
    )
    minus = parts["sign"].isin(["-", "−"])
    valid = (
        degrees.notna()
        & ~((minutes >= 60) | (seconds >= 60))
        & (minutes.isna() | (degrees % 1 == 0))
        & (seconds.isna() | (minutes % 1 == 0))
        & ~(minus & (letter == hemispheres[0]).fillna(False))
    ).astype(bool)
    angles = degrees + minutes.fillna(0) / 60 + seconds.fillna(0) / 3600
    angles = angles.mask(minus | letter.isin(["S", "W"]), -angles)[valid]
    # What is no angle either gets the usual message.
    values = Table(text.mask(text.index.isin(angles.index)).to_frame(name), table.label).numbers(
        name
    )
    values[angles.index] = angles
    return values
