"""The rules that judge a shot by its granule's own variables, and their settings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from zoo.runtime.errors import InputError, choices
from zoo.sensors.gedi.beams import FILL, POWER_BEAMS
from zoo.sensors.gedi.products import Product

MAX_AGBD = 800.0
MAX_HEIGHT = 100.0
SKIPPABLE = (
    *("run", "l2-quality", "quality", "outlier", "degrade", "algorithm-10"),
    *("leaf-off", "sensitivity", "limit"),
)
# L4A granules whose names end in _01_V002 have wrong biomass where this setting was chosen.
_FAULTY_VERSION, _FAULTY_ALGORITHM = (2, 1), 10

Test = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Rule:
    """Keeps the shots that pass the test of the first of its variables that a beam has.

    `option` is the one that sets it. A rule in `SKIPPABLE` applies without one.
    """

    name: str
    tests: Mapping[str, Test]
    option: str = ""
    if_absent: Literal["stop", "warn", "pass"] = "stop"

    @property
    def relax(self) -> str:
        """What to do to let more shots through."""
        if self.name not in SKIPPABLE:
            return (
                self.option and f"{'change' if ' ' in self.option else 'leave out'} {self.option}"
            )
        return "pass " + f"{self.option} or " * bool(self.option) + f"--skip {self.name}"


@dataclass(frozen=True)
class Filters:
    """Each field is the argument of `prepare_gedi` of the same name."""

    skip: tuple[str, ...]
    degrade: tuple[int, ...]
    start: np.datetime64 | None
    end: np.datetime64 | None
    power_beams: bool
    night: bool
    min_sensitivity: float
    max_water: float | None
    max_urban: float | None
    max_agbd: float
    max_height: float

    def __post_init__(self) -> None:
        for name in set(self.skip) - set(SKIPPABLE):
            raise InputError(f"--skip names {name!r}, which is no rule. {choices(name, SKIPPABLE)}")
        if self.start is not None and self.end is not None and self.start > self.end:
            raise InputError(f"--start {self.start} is after --end {self.end}. Swap them.")
        check_range("--min-sensitivity", self.min_sensitivity, 1, "a share, such as 0.95")
        check_range("--max-water", self.max_water, 100, "a percentage, such as 10")
        check_range("--max-urban", self.max_urban, 100, "a percentage, such as 50")
        check_range("--max-agbd", self.max_agbd, np.inf, "Mg/ha, such as 800")
        check_range("--max-height", self.max_height, np.inf, "metres, such as 100")

    def rules(self, product: Product, version: tuple[int, int] | None) -> list[Rule]:
        """In the order in which they are applied."""
        rules = [*self._choices(), *self._flags(product, version), *self._conditions()]
        rules += self._values(product)
        return [rule for rule in rules if rule.name not in self.skip]

    def _choices(self) -> list[Rule]:
        first = np.datetime64("2018") if self.start is None else self.start
        last = np.datetime64("9999") if self.end is None else self.end
        dated = self.start is not None or self.end is not None
        dates = Rule("dates", {"date": _between(first, last)}, "--start DATE or --end DATE")
        power = _among(*(int(name[4:], 2) for name in POWER_BEAMS))
        beams = Rule("power-beams", {"beam": power}, "--power-beams")
        return [dates] * dated + [beams] * self.power_beams

    def _flags(self, product: Product, version: tuple[int, int] | None) -> list[Rule]:
        rules = [
            Rule(name, dict.fromkeys(flags, _among(1)), "", "stop" if name == "quality" else "warn")
            for name, flags in product.flags.items()
        ]
        rules.append(Rule("outlier", {"elev_highestreturn_outlier_flag": _among(0)}, "", "pass"))
        accepted = {} if self.degrade else {"degrade_include_flag": _among(1)}
        tests = accepted | {"degrade_flag": _among(0, *self.degrade)}
        rules.append(Rule("degrade", tests, "--degrade CODES"))
        if product.name == "L4A" and version == _FAULTY_VERSION:
            sound = {"selected_algorithm": lambda group: group != _FAULTY_ALGORITHM}
            return [*rules, Rule("algorithm-10", sound, "", "warn")]
        return [*rules, Rule("algorithm-10", {}, "", "pass")]  # every granule has the same list

    def _conditions(self) -> list[Rule]:
        # Not `== 0`: evergreen forests often have 255, for unknown.
        rules = [Rule("leaf-off", {"leaf_off_flag": lambda flag: flag != 1}, "", "warn")]
        if self.night:
            night = {"solar_elevation": lambda sun: (sun < 0) & (sun >= -90)}
            rules.append(Rule("night", night, "--night"))
        sensitive = {"sensitivity": _between(self.min_sensitivity, 1)}
        rules.append(Rule("sensitivity", sensitive, "--min-sensitivity SHARE"))
        for name, variable, most in [
            ("water", "landsat_water_persistence", self.max_water),
            ("urban", "urban_proportion", self.max_urban),
        ]:
            if most is not None:
                rules.append(Rule(name, {variable: _between(0, most)}, f"--max-{name} PERCENT"))
        return rules

    def _values(self, product: Product) -> list[Rule]:
        valued = {product.value: lambda values: np.isfinite(values) & (values > FILL)}
        rules = [Rule("no value", valued)]
        limits = {
            "agbd": ("--max-agbd MG/HA", self.max_agbd),
            "rh98": ("--max-height METRES", self.max_height),
        }
        if product.value in limits:
            option, most = limits[product.value]
            rules.append(Rule("limit", {product.value: _between(FILL, most)}, option))
        return rules


def check_range(option: str, value: float | None, most: float, unit: str) -> None:
    if value is not None and not 0 <= value <= most:
        raise InputError(f"{option} cannot be {value:g}. Give {unit}.")


def _among(*codes: int) -> Test:
    return lambda values: np.logical_or.reduce([values == code for code in codes])


def _between(low: float | np.datetime64, high: float | np.datetime64) -> Test:
    return lambda values: (values >= low) & (values <= high)
