"""Equations as foresters type them, read as arithmetic and never run as code.

Every number is a float64, so a tower of powers overflows at once.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np

from zoo.runtime.errors import InputError, listing

type Values = Mapping[str, np.ndarray]
type _Node = Callable[[Values], np.ndarray]

_RHO = "\N{GREEK SMALL LETTER RHO}"
_VARIABLES = {
    **dict.fromkeys(["d", "dbh", "dap", "diameter"], "D"),
    **dict.fromkeys(["h", "ht", "height"], "H"),
    **dict.fromkeys(["rho", _RHO, "wd", "wsg", "density"], "rho"),
}
_CONSTANTS = {"e": np.e, "pi": np.pi, "π": np.pi}
_FUNCTIONS: dict[str, np.ufunc] = {
    "ln": np.log,
    "log10": np.log10,
    "lg": np.log10,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "pow": np.power,
    "power": np.power,
    "min": np.minimum,
    "max": np.maximum,
}
_OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
_BASES = {"ln": np.e, "log10": 10.0, "lg": 10.0}
_SIGNS = str.maketrans("×·⋅\N{ASTERISK OPERATOR}÷−–[]{};", "****/--()(),")
_TOKEN = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[^\W\d]\w*|\S"
_MOST_CHARACTERS = 20_000
_MOST_TOKENS = 150  # which keeps the deepest nesting within Python's stack


@dataclass(frozen=True)
class Equation:
    """`names` are what it reads: D, H, rho, coefficients and columns."""

    text: str
    names: frozenset[str]
    _root: _Node = field(repr=False, compare=False)

    @classmethod
    def parse(
        cls, text: str, coefficients: Collection[str] = (), columns: Collection[str] = ()
    ) -> Equation:
        parser = _Parser(text, coefficients, columns)
        root = parser.equation()
        return cls(text, frozenset(parser.used), root)

    def __call__(self, values: Values) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self._root(values)


def _apply(function: np.ufunc, *arguments: _Node) -> _Node:
    return lambda values: function(*(each(values) for each in arguments))


def _constant(number: float) -> _Node:
    return lambda _: np.asarray(number, float)


class _Parser:
    """Recursive descent: sums of products of signed powers."""

    def __init__(self, text: str, coefficients: Collection[str], columns: Collection[str]) -> None:
        self.text, self.coefficients = text, coefficients
        self.columns = {name.casefold(): name for name in columns if name.isidentifier()}
        self.used: set[str] = set()
        self.tokens: list[str] = []

    def refuse(self, problem: str) -> NoReturn:
        shown = self.text if len(self.text) <= 80 else f"{self.text[:77]}..."
        raise InputError(f"The equation {shown!r} cannot be read: {problem}")

    def equation(self) -> _Node:
        if len(self.text) > _MOST_CHARACTERS:
            self.refuse(f"it has over {_MOST_CHARACTERS:,} characters. Shorten it.")
        plain = re.sub("⁻?[⁰¹²³⁴-⁹]+", r"^\g<0> ", self.text)
        plain = unicodedata.normalize("NFKC", plain).replace("**", "^")
        if not re.search(r"(?i)\b(?:pow|power|min|max)\b", plain) or ";" in plain:
            plain = re.sub(r"(?<=\d),(?=\d)", ".", plain)
        left, _, right = plain.translate(_SIGNS).rpartition("=")
        words = re.findall(_TOKEN, right)
        self.tokens = [part for word in words[: _MOST_TOKENS + 1] for part in self.split(word)]
        if len(self.tokens) > _MOST_TOKENS:
            self.refuse(f"it has over {_MOST_TOKENS} parts. Shorten it.")
        root = self.sum()
        if self.tokens:
            self.refuse(f"{self.tokens[0]!r} is out of place. Check its brackets and signs.")
        return self.solved(left.strip().lstrip("'").lower(), root)

    def solved(self, left: str, right: _Node) -> _Node:
        """`ln(B) = ...` gives B."""
        if logged := re.fullmatch(r"(ln|lg|log10|log)\s*(?:\(\s*\w+\s*\)|\w+)", left):
            self.check_logarithm(logged[1])
            return _apply(np.power, _constant(_BASES[logged[1]]), right)
        if not re.fullmatch(r"(?!ln|lg|log|sqrt|exp)(?:[^\W\d]\w*\s*(?:\(\w+\))?)?", left):
            self.refuse("its left side must be a name, or ln or log10 of one.")
        return right

    def check_logarithm(self, word: str) -> None:
        if word.lower() == "log":
            self.refuse("log means ln in some papers and log10 in others. Write one of those.")

    def split(self, word: str) -> list[str]:
        """Names that are written together, as in lnD."""
        self.check_logarithm(word)
        known = word in self.coefficients or any(
            word.casefold() in each for each in (_VARIABLES, _CONSTANTS, _FUNCTIONS, self.columns)
        )
        if known or not word.isidentifier():
            return [word]
        names = sorted([*_VARIABLES, *_FUNCTIONS, *self.coefficients], key=len, reverse=True)
        parts = re.findall("|".join(map(re.escape, names)), word, re.I)
        return parts if "".join(parts) == word else [word]

    def take(self, *wanted: str) -> str | None:
        return self.tokens.pop(0) if self.tokens and self.tokens[0] in wanted else None

    def sum(self) -> _Node:
        node = self.product()
        while sign := self.take("+", "-"):
            node = _apply(_OPERATORS[sign], node, self.product())
        return node

    def product(self) -> _Node:
        node, sign = self.power(), None
        while True:
            if self.tokens and (self.tokens[0] == "(" or self.tokens[0].isidentifier()):
                if sign == "/":
                    self.refuse("it does not show how much is below the /. Add brackets or *.")
            elif not (sign := self.take("*", "/")):
                return node
            node = _apply(_OPERATORS[sign or "*"], node, self.power())

    def power(self) -> _Node:
        if sign := self.take("+", "-"):
            return _apply(_OPERATORS[sign], _constant(0), self.power())
        base = self.atom()
        return _apply(np.power, base, self.power()) if self.take("^") else base

    def atom(self) -> _Node:
        if not self.tokens:
            self.refuse("it ends too early.")
        if self.take("("):
            return self.arguments(1)[0]
        word = self.tokens.pop(0)
        if re.match(r"\.?\d", word):
            return _constant(float(word))
        if word not in self.coefficients:
            if word.lower() in _FUNCTIONS:
                return self.call(word)
            if word.lower() in _CONSTANTS:
                return _constant(_CONSTANTS[word.lower()])
        return self.variable(word)

    def call(self, word: str) -> _Node:
        function = _FUNCTIONS[word.lower()]
        if self.take("("):
            return _apply(function, *self.arguments(function.nin))
        named = self.tokens[:1] and self.tokens[0].isidentifier()
        if function.nin > 1 or not named or self.tokens[1:2] == ["^"]:
            self.refuse(f"it does not show what {word} applies to. Add brackets.")
        argument = self.atom()
        if self.tokens and self.tokens[0].isidentifier():
            self.refuse(f"it does not show what {word} applies to. Add brackets.")
        return _apply(function, argument)

    def arguments(self, count: int) -> list[_Node]:
        found = [self.sum()]
        while len(found) < count and self.take(","):
            found.append(self.sum())
        if len(found) < count or not self.take(")"):
            met = repr(self.tokens[0]) if self.tokens else "the end"
            self.refuse(f"{'a comma' if len(found) < count else 'a )'} is missing before {met}.")
        return found

    def variable(self, word: str) -> _Node:
        loose = word.casefold()
        by_case = {each.casefold(): each for each in self.coefficients}
        name = word if word in self.coefficients else _VARIABLES.get(loose)
        if not (name := name or by_case.get(loose) or self.columns.get(loose)):
            more = [*self.coefficients, *self.columns.values()]
            self.refuse(
                f"{word!r} is not known. Use numbers, + - * / ^, ln, log10, exp, sqrt, D (cm), "
                f"H (m) and rho (g/cm³){f', or the columns {listing(more)}' if more else ''}."
            )
        self.used.add(name)
        return lambda values: values[name]
