"""A reader for the binary JSON that XGBoost writes, many times faster to load than its text."""

from typing import Any

import numpy as np

_NUMBERS = {
    ord(marker): np.dtype(code)
    for marker, code in zip("iUIlLdD", ["i1", "u1", ">i2", ">i4", ">i8", ">f4", ">f8"], strict=True)
}
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}
_OBJECT, _END, _ARRAY, _TYPED, _STRING = b"{}[$S"


def loads(data: bytes) -> Any:
    """Decode a document. Arrays of one type of number become views of `data`."""
    return _value(data, 0)[0]


def _length(data: bytes, at: int) -> tuple[int, int]:
    end = at + 1 + _NUMBERS[data[at]].itemsize
    return int.from_bytes(data[at + 1 : end]), end


def _value(data: bytes, at: int) -> tuple[Any, int]:
    marker = data[at]
    at += 1
    if marker == _ARRAY and data[at] == _TYPED:
        dtype = _NUMBERS[data[at + 1]]
        count, at = _length(data, at + 3)
        return np.frombuffer(data, dtype, count, at), at + count * dtype.itemsize
    if marker == _ARRAY:
        count, at = _length(data, at + 1)
        items = []
        for _ in range(count):
            item, at = _value(data, at)
            items.append(item)
        return items, at
    if marker == _OBJECT:
        members = {}
        while data[at] != _END:
            count, at = _length(data, at)
            key = data[at : at + count].decode()
            members[key], at = _value(data, at + count)
        return members, at + 1
    if marker == _STRING:
        count, at = _length(data, at)
        return data[at : at + count].decode(), at + count
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at
    dtype = _NUMBERS[marker]
    return np.frombuffer(data, dtype, 1, at).item(), at + dtype.itemsize
