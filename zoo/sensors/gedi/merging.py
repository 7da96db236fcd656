"""The readings of all granules as one table without repeats, and the account of the rest."""

from collections import Counter

import numpy as np
import pandas as pd

from zoo.runtime.errors import InputError, listing, warn
from zoo.runtime.progress import log
from zoo.sensors.area import Area
from zoo.sensors.gedi.reading import ORBIT, PASSED, Reading
from zoo.sensors.sifting import Ledger, remedy

_MOST_CODES = 12


def merge(readings: list[Reading], area: Area) -> tuple[pd.DataFrame, Ledger]:
    """The shots that passed, by number. Of a shot in several granules the newest is judged."""
    _check_versions(readings)
    readings = sorted(readings, key=lambda each: each.version or (0, 0), reverse=True)
    rules = readings[0].rules
    seen: dict[int, np.ndarray] = {}
    counts: Counter[int] = Counter()
    parts, inside = [], 0
    for reading in readings:
        for numbers, verdicts, shots in zip(
            reading.numbers, reading.verdicts, reading.shots, strict=True
        ):
            new = _first_seen(numbers, seen)
            inside += len(numbers)
            counts.update(dict(enumerate(np.bincount(verdicts[new] - PASSED), PASSED)))
            parts.append(shots if new.all() else shots[new[verdicts == PASSED]])
        _report(reading, several=len(readings) > 1)
    _warn_of_unjudged(readings)

    ledger = Ledger(sum(reading.size for reading in readings))
    if area == Area():
        ledger.enter("no position", ledger.left - inside, "")
    else:
        ledger.enter("area", ledger.left - inside, "change --area", _whereabouts(readings, area))
    ledger.enter("duplicate", inside - counts.total(), "")
    for place, (rule, relax) in enumerate(rules):
        if any(rule in reading.applied for reading in readings):
            ledger.enter(rule, counts[place], relax, _last_values(readings, rule))
    parts = sorted((part for part in parts if len(part)), key=lambda part: part.iloc[0, 0])
    shots = pd.concat(parts, ignore_index=True)
    if not shots["shot_number"].is_monotonic_increasing:
        shots = shots.sort_values("shot_number", ignore_index=True)
    return shots, ledger


def _first_seen(numbers: np.ndarray, seen: dict[int, np.ndarray]) -> np.ndarray:
    """Which of one beam's shots are new. `seen` holds the numbers so far, by orbit and beam."""
    new = np.ones(len(numbers), bool)
    tracks = numbers // (ORBIT // 100)
    for track in pd.unique(tracks):
        own, before = tracks == track, seen.get(track, numbers[:0])
        together = pd.Index(np.concatenate([before, numbers[own]]))
        if not (np.diff(together) > 0).all():
            new[own] = ~together.duplicated()[len(before) :]
        seen[track] = np.concatenate([before, numbers[own & new]])
    return new


def _check_versions(readings: list[Reading]) -> None:
    releases = {each.version[0]: each.granule for each in readings if each.version}
    if len(releases) > 1 and 1 in releases:
        raise InputError(
            f"{releases[1]} is of release 1, which numbers and places shots in another way than "
            f"{releases[max(releases)]}, so repeats cannot be found. Give one release at a time."
        )
    if len(releases) > 1:
        warn(
            f"The granules are of the versions {listing(f'V{each:03}' for each in releases)}, "
            "whose values come from different models. Of a shot in both, the newer is used."
        )


def _report(reading: Reading, several: bool) -> None:
    if reading.absent_beams:
        log.info(f"{reading.granule} has no {', '.join(reading.absent_beams)}.")
    if several and reading.verdicts and not any(map(len, reading.shots)):
        rule, relax = reading.rules[max(verdicts.max() for verdicts in reading.verdicts)]
        log.info(
            f"No shot of {reading.granule} is left: the rule {rule!r} removed the last"
            f"{_last_values([reading], rule)}. {remedy(relax)}"
        )


def _warn_of_unjudged(readings: list[Reading]) -> None:
    for rule, variable in {k: v for each in readings for k, v in each.unjudged.items()}.items():
        lacking = [each.granule.name for each in readings if rule in each.unjudged]
        warn(f"There is no {variable!r} in {listing(lacking, 2)}, so the rule {rule!r} passes all.")


def _whereabouts(readings: list[Reading], area: Area) -> str:
    points = [each.somewhere for each in readings if each.somewhere]
    example = "; one shot lies at {:.2f}, {:.2f}".format(*points[0]) if points else ""
    beyond = "; GEDI sees nothing beyond 52° north or south" * (area.south > 52 or area.north < -52)
    return f" (the area spans {area}{example}{beyond})"


def _last_values(readings: list[Reading], rule: str) -> str:
    met = [entry[1:] for each in readings for entry in each.last_values if entry[0] == rule]
    if not met:
        return ""
    variable = met[0][0]
    values = np.unique(np.concatenate([values for name, values in met if name == variable]))
    if len(values) == 1 or (values.dtype.kind in "iu" and len(values) <= _MOST_CODES):
        return f" ({variable} is {','.join(map(str, values))})"
    return f" ({variable} is {values[0]!s} to {values[-1]!s})"
