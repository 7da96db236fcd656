"""How results show themselves: briefly as text, and as HTML in a notebook."""

import base64
import dataclasses
import numbers
import textwrap
from collections.abc import Iterable, Mapping
from html import escape
from itertools import islice
from pathlib import PurePath
from typing import Any

_MOST_ITEMS, _MOST_ROWS, _MOST_COLUMNS, _MOST_ENTRIES, _MOST_LETTERS = 12, 12, 12, 100, 300
_PLAIN = dict, list, tuple
_CELL = 'style="text-align: left; vertical-align: top"'


class Shown:
    """A result whose repr never prints a whole table or array. All its text is escaped."""

    def __init_subclass__(cls) -> None:
        cls.__repr__ = Shown.__repr__  # type: ignore[method-assign]  # or dataclass writes its own

    def _facts(self) -> dict[str, Any]:
        """What to show, by name. Without this method, the class must be a dataclass."""
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {each.name: getattr(self, each.name) for each in fields if each.repr}

    def __repr__(self) -> str:
        facts = (f"{name}={brief(value)}" for name, value in self._facts().items())
        return f"{type(self).__name__}({', '.join(facts)})"

    def _repr_html_(self) -> str:
        return as_html(type(self).__name__, self._facts())


def brief(value: Any) -> str:
    """On one line: the size of what is large, and the start of what is long."""
    if isinstance(value, Shown):
        return repr(value)
    if (shape := getattr(value, "shape", None)) is not None:
        if len(shape) > 1 or sum(shape) > _MOST_ITEMS or hasattr(value, "index"):
            return f"<{type(value).__name__}: {' × '.join(f'{side:,}' for side in shape)}>"
        value = value.tolist()
    if isinstance(value, Mapping):
        return f"{{{_first((f'{k!r}: {brief(v)}' for k, v in value.items()), len(value))}}}"
    if isinstance(value, list | tuple):
        return f"[{_first(map(brief, value), len(value))}]"
    if isinstance(value, float):
        return f"{value:.6g}"
    text = repr(str(value)) if isinstance(value, str | PurePath) else str(value)
    return textwrap.shorten(text, _MOST_LETTERS, placeholder=" ...")


def as_html(title: str, facts: Mapping[str, Any], lines: Iterable[str] = ()) -> str:
    """Facts may be tables, PNG pictures as bytes, other results, or anything with a repr."""
    heading = f"<p><b>{escape(title)}</b></p>"
    paragraphs = "".join(f"<p>{escape(line)}</p>" for line in lines)
    # The classes keep a notebook from reading the text between two $ as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{paragraphs}{_rows(facts)}</div>'


def _first(items: Iterable[str], count: int) -> str:
    rest = [f"and {count - _MOST_ITEMS:,} more"] * (count > _MOST_ITEMS)
    return ", ".join([*islice(items, _MOST_ITEMS), *rest])


def _rows(facts: Mapping[str, Any]) -> str:
    rows = (
        f'<tr style="background: none"><th {_CELL}>{escape(str(name))}</th>'
        f"<td {_CELL}>{_html(value)}</td></tr>"
        for name, value in facts.items()
        if value is not None and not (isinstance(value, _PLAIN) and not value)
    )
    return f'<table style="margin-left: 0; table-layout: auto">{"".join(rows)}</table>'


def _html(value: Any) -> str:
    if isinstance(value, Shown):
        return _rows(value._facts())
    if isinstance(value, bytes):
        source = f"data:image/png;base64,{base64.b64encode(value).decode()}"
        return f'<img src="{source}" alt="" style="width: 100%; max-width: 56em">'
    if hasattr(value, "to_frame"):
        value = value.to_frame()
    if hasattr(value, "to_html"):
        rows, columns = value.shape
        table = value.to_html(
            max_rows=_MOST_ROWS, max_cols=_MOST_COLUMNS, border=0, float_format=_number, na_rep="–"
        )
        return _folded(f"Table of {rows:,} × {columns:,}", table, 0 < rows <= _MOST_ROWS)
    if isinstance(value, Mapping):
        count, most = len(value), _MOST_ENTRIES
        shown = dict(islice(value.items(), most))
        label = f"{count:,} entries" + f", of which the first {most}" * (count > most)
        return _folded(label, _rows(shown), count <= _MOST_ITEMS)
    if isinstance(value, list | tuple):
        return _first(map(_html, value), len(value))
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return _number(value)
    return escape(str(value) if isinstance(value, str | PurePath) else brief(value))


def _number(value: Any) -> str:
    return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.5g}"


def _folded(label: str, html: str, is_open: bool) -> str:
    return f"<details{' open' * is_open}><summary>{label}</summary>{html}</details>"
