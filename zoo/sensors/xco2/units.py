"""The calibration scales of CO₂, and its units."""

import re

import numpy as np

from zoo.runtime.errors import InputError, warn

# The first is that of a plain `xco2`, in Lite files and in TCCON's alike.
SCALES = ("X2007", "X2019")
SCALE_COLUMN = "scale"
_BY_MASS = 1e6 * 28.9647 / 44.0095  # the molar masses of dry air and of CO₂
_FACTORS = {
    r"ppmv?|partspermillion|1(\.0*)?e-0?6|(micro|[uμ])mol(e?s?)(/mole?|mole?-1)": 1.0,
    r"ppbv?|1(\.0*)?e-0?9|(nano|n)mol(/mol|mol-1)": 1e-3,
    r"mole?s?(co2)?(/mole?|mole?-1)(dry)?(air)?|molefraction": 1e6,
    r"kg(co2)?(/kg|kg-1)(dry)?(air)?": _BY_MASS,
}
# Narrow enough that no value fits both as a mole fraction and as a mass ratio.
_USUAL_PPM = (340, 510)


def checked_scale(scale: str | int) -> str:
    if (name := f"X{str(scale).upper().removeprefix('X')}") not in SCALES:
        raise InputError(f"--scale cannot be {scale!r}. Give {' or '.join(SCALES)}.")
    return name


def ppm_factor(values: np.ndarray, unit: str | None, label: str) -> float:
    """What turns these values into ppm. Their size decides only where the unit does not."""
    text = re.sub(r"[\s*^()_]", "", (unit or "").casefold())
    factor = next((f for spelling, f in _FACTORS.items() if re.fullmatch(spelling, text)), None)
    if factor is None and text not in ("", "1", "none"):
        raise InputError(
            f"{label} is in {unit!r}, which is no mixing ratio of CO₂. Give XCO₂ in ppm, mol/mol "
            "or kg/kg."
        )
    # A sample is enough to tell sizes apart that differ by half or more.
    sample = values[:: 1 + len(values) // 200]
    if not len(sample := sample[sample > 0]):
        return factor or 1.0
    typical = float(np.median(sample))
    if factor in (None, 1) and typical > 1:
        return 1.0
    for candidate in [factor] if factor else [1e6, _BY_MASS]:
        if _USUAL_PPM[0] <= typical * candidate <= _USUAL_PPM[1]:
            if factor is None:
                taken = "mol/mol" if candidate == 1e6 else "kg/kg"
                warn(f"{label} names no unit. By its values, near {typical:.3g}, it is in {taken}.")
            return candidate
    stated = f" in {unit}" if unit else ""
    raise InputError(
        f"{label} has values near {typical:.3g}, which cannot be XCO₂{stated}. Correct its unit."
    )
