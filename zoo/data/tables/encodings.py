"""From a text file's bytes to its letters."""

import codecs
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from zoo.runtime.errors import InputError

_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
_LATIN = ["cp1252", "cp1250"]
_CODE_PAGES = [*_LATIN, "cp1251", "gb18030"]
_MOST_LINES, _ENOUGH_OF_ASCII = 100_000, 10_000
# A few Western words can read as anything, so another page must fit so many times better.
_CLEARLY = 4


def text_of(path: Path) -> str:
    import chardet

    data = path.read_bytes()
    # One accent in the last row can decide it.
    enough = _ENOUGH_OF_ASCII if data.isascii() else len(data) + 1
    found = chardet.detect(data, max_bytes=enough, include_encodings=_UNICODE + _CODE_PAGES)
    if encoding := found["encoding"]:
        for each in [encoding] if encoding.lower() in _UNICODE else _code_pages(data):
            with suppress(UnicodeDecodeError):
                return data.decode(each)
    raise InputError(f"{path} is no text in a known encoding. Save the table as CSV UTF-8.")


def _code_pages(data: bytes) -> list[str]:
    """The likeliest first, by the words that are not ASCII: a table's numbers would drown them."""
    lines = islice((line for line in data.splitlines() if not line.isascii()), _MOST_LINES)
    text = re.sub(rb"[mM]\xb3(?![A-Za-z\x80-\xff])", b"", b" ".join(lines))  # m³, not mł
    words = dict.fromkeys(re.findall(rb"[\x40-\xff]{2,}|[\xc0-\xff]", text))  # no lone signs
    sample = b" ".join(word for word in words if not word.isascii())
    return sorted(_CODE_PAGES, key=lambda page: -_fit(sample or b" ", page))


def _fit(words: bytes, page: str) -> float:
    """Latin words are judged in lower case, since their capitals pass for other scripts."""
    import chardet

    try:
        text = words.decode(page)
    except UnicodeDecodeError:
        return -1
    found = chardet.detect_all(
        text.lower().encode(page, "ignore") if page in _LATIN else words,
        ignore_threshold=True,
        include_encodings=_CODE_PAGES,
        no_match_encoding=None,
    )
    own = (each for each in found if codecs.lookup(each["encoding"] or "ascii").name == page)
    return sum(each["confidence"] for each in own) / (1 if page == _CODE_PAGES[0] else _CLEARLY)
