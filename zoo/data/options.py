"""The options that say what is what in a plot table and its rasters."""

import os
import re
import reprlib
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError

from zoo.data.names import loosely, match_names
from zoo.data.schema import CLEAR_VIEWS, RESERVED
from zoo.runtime.errors import InputError, choices, listing
from zoo.runtime.paths import as_meant


def _as_text(value: Any) -> Any:
    if hasattr(value, "to_wkt"):
        return value.to_string()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _as_list(value: Any) -> list:
    if hasattr(value, "dims"):
        raise ValueError("plots are read against files, so save the xarray data as one")
    values = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [_as_text(each) for each in values if each is not None]


def _split_commas(value: Any) -> list:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return _as_list(value)


def as_names(value: Any) -> list[str]:
    """From one value, several, or text with commas. In a list, a name may hold commas."""
    return [str(each) for each in _split_commas(value)]


def as_words(value: Any) -> list[str]:
    """`as_names` for a fixed vocabulary, so that a list's entries are split too."""
    return [word for entry in as_names(value) for word in as_names(entry)]


def as_numbers(value: Any, option: str) -> list[float]:
    try:
        return [float(each) for each in as_names(value)]
    except ValueError:
        raise InputError(f"{option} cannot be {value!r}. Give numbers, with commas.") from None


def as_spans(value: Any, option: str, example: str) -> list[tuple[float, float]]:
    """From numbers and rising spans of them, such as "10,20-40"."""
    spans, number = [], r"(-?\d+(?:\.\d+)?)"
    for entry in as_names(value):
        span = re.fullmatch(rf"{number}(?: *(?:-|:|\.\.) *{number})?", entry)
        if not span or float(span[1]) > float(span[2] or span[1]):
            raise InputError(f"{option} cannot be {entry!r}. Give {example}.")
        spans.append((float(span[1]), float(span[2] or span[1])))
    return spans


def _number_or_name(value: Any) -> Any:
    try:
        return float(value)
    except TypeError, ValueError:
        return value


_AsMeant = Annotated[str, AfterValidator(as_meant)]
Text = Annotated[_AsMeant | None, BeforeValidator(_as_text)]
Texts = Annotated[tuple[_AsMeant, ...], BeforeValidator(_as_list)]
Names = Annotated[tuple[str, ...], BeforeValidator(_split_commas)]
Numbers = Annotated[tuple[float, ...], BeforeValidator(_split_commas)]


class PlotOptions(BaseModel):
    """Each field is the command-line option of the same name."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    target: str | None = None
    unit: str | None = None
    rasters: Texts = ()
    mask: Text = None
    x: str | None = None
    y: str | None = None
    crs: Text = None
    features: Names = ()
    exclude: Names = ()
    categorical: Names = ()
    nodata: Texts = ()
    radius: Annotated[float | str | None, BeforeValidator(_number_or_name)] = None
    plot_values: Literal["rasters", "table"] = "rasters"
    missing: Literal["drop", "predict"] | None = None
    group: str | None = None
    cluster: str | None = None
    time: str | None = None
    holdout: str | None = None
    fold_column: str | None = None

    @classmethod
    def checked(cls, /, **options: Any) -> Self:
        try:
            checked = cls(**options)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            if problem["type"] == "extra_forbidden":
                message = f"There is no setting {name!r}. {choices(name, cls.model_fields)}"
            else:
                option = name.replace("_", "-")
                message = (
                    f"--{option} cannot be {reprlib.repr(problem['input'])}. {problem['msg']}."
                )
            raise InputError(message) from None
        if isinstance(checked.radius, float) and not 0 < checked.radius <= 100_000:
            raise InputError("--radius is in metres. Give a number above 0, up to 100000.")
        return checked

    @property
    def rows_may_repeat(self) -> bool:
        return False

    def choose_features(
        self, available: Sequence[str], owner: str, roles: Iterable[str | None] = ()
    ) -> list[str]:
        """Apply `features` and `exclude`. Columns with another role count only if named in full."""
        chosen = match_names(self.features or ["*"], available, "--features", owner)
        named = {loosely(name) for name in self.features}
        barred = {n for n in (*roles, CLEAR_VIEWS) if n is not None and loosely(n) not in named}
        barred |= set(match_names(self.exclude, available, "--exclude", owner))
        chosen = [name for name in chosen if name not in barred]
        if not chosen:
            raise InputError(f"No feature of {owner} is left. Check --features and --exclude.")
        if reserved := set(chosen) & set(RESERVED):
            raise InputError(f"The name {listing(reserved)} is reserved. Rename or exclude it.")
        return chosen
