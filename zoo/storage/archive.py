"""The members of a zip, and the arrays in them. No size that a file claims is trusted."""

import hashlib
import io
import json
import math
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
from numpy.lib import format as npy

from zoo.models.stored import require
from zoo.runtime.errors import InputError

MOST_BYTES = 4 * 2**30
MOST_MANIFEST_BYTES = 512 * 2**20  # parsed, it takes several times as much
MOST_MEMBERS = 100_000
# A model packs to about a third. Only a file of padding unpacks to hundreds of times its size.
MOST_EXPANSION, _ALWAYS_ALLOWED = 200, 64 * 2**20


def unpacked(source: Path | bytes) -> dict[str, bytes]:
    """Each member by name, with its CRC verified."""
    size = len(source) if isinstance(source, bytes) else source.stat().st_size
    with ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source) as archive:
        infos = archive.infolist()
        total = sum(each.file_size for each in infos)
        _limit(len(infos), MOST_MEMBERS, "members")
        _limit(total, MOST_BYTES, "bytes when unpacked")
        for each in infos:
            if each.filename.endswith(".json"):
                _limit(each.file_size, MOST_MANIFEST_BYTES, "bytes of JSON")
            # Python unpacks the other methods without a bound.
            known = each.compress_type in (ZIP_STORED, ZIP_DEFLATED)
            require(known, f"{each.filename} is packed by an unknown method")
        # A zip inside a member is not packed again.
        most = size if isinstance(source, bytes) else max(_ALWAYS_ALLOWED, MOST_EXPANSION * size)
        require(total <= most, f"its {size:,} bytes claim to unpack to {total:,}")
        members = {}
        for each in infos:
            require(each.filename not in members, f"it holds {each.filename} twice")
            with archive.open(each) as member:
                members[each.filename] = member.read(each.file_size + 1)
        return members


def _limit(count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(
            f"It has {count:,} {what}, and the limit is {most:,}. If it is not damaged, fit a "
            "smaller model, such as one of fewer or shallower trees."
        )


def array_from(data: bytes) -> np.ndarray:
    """A .npy file's array. NumPy would set aside whatever its header claims."""
    stream = io.BytesIO(data)
    first = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)
    honest = math.prod(shape) * dtype.itemsize == len(data) - stream.tell()
    # An empty array could still have a length that something else is made to match.
    modest = dtype.itemsize and max(shape, default=0) <= max(len(data), 2**20)
    require(honest and modest, "an array is not of the size that its header claims")
    array = np.load(io.BytesIO(data), allow_pickle=False)
    return array if dtype.isnative else array.astype(dtype.newbyteorder("="))


def checksum(description: Any, digests: dict[str, str]) -> str:
    """Of some JSON, however it is laid out, and of the members with these digests."""
    return digest(json.dumps([description, sorted(digests.items())]).encode())


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
