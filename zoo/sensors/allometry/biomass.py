"""Each tree's biomass or volume by its equation, with the gaps in its inputs filled."""

from dataclasses import dataclass, field

import numpy as np

from zoo.runtime.errors import InputError, warn
from zoo.sensors.allometry.columns import EQUATION
from zoo.sensors.allometry.densities import fill_densities
from zoo.sensors.allometry.equations import Equation
from zoo.sensors.allometry.errors import Errors
from zoo.sensors.allometry.heights import fill_heights
from zoo.sensors.allometry.plausible import TALLEST
from zoo.sensors.allometry.species import SpeciesTable, Taxa
from zoo.sensors.allometry.treelist import TreeList, measure_density

CHAVE, CHAVE_EQUATION = "chave2014", "0.0673*(rho*D^2*H)^0.976"
# The scatter, in natural logarithms, that is allowed around a published height curve.
HEIGHT_SCATTER = 0.2
_STEP = 1e-6


@dataclass
class Stems:
    """The trees that count: `rows` of the list.

    `evaluate` adds the equations' `inputs`, which of those it `filled`, and `notes` on how.
    """

    trees: TreeList
    rows: np.ndarray
    plot: np.ndarray
    species: SpeciesTable | None
    filled: dict[str, np.ndarray] = field(default_factory=dict)
    inputs: dict[str, np.ndarray] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def taxa(self) -> Taxa:
        return self.trees.taxa.of_rows(self.rows)

    def values(self, name: str) -> np.ndarray:
        return self.trees.values(name)[self.rows]

    def by_species(self, column: str | None, default: float = np.nan) -> np.ndarray:
        """A column of the species table for each tree, and `default` where it says nothing."""
        found = self.species and self.species.use(column)
        if not self.species or not found:
            return np.full(len(self.rows), default)
        values = self.species.look_up(self.taxa, self.species.table.numbers(found))
        return np.where(np.isnan(values), default, values)

    @property
    def coefficients(self) -> list[str]:
        names = self.species.table.names if self.species else []
        return [
            n
            for n in names
            if self.species and n not in self.species.name_columns and n.isidentifier()
        ]

    def parse(self, text: str) -> Equation:
        named = "".join(filter(str.isalnum, text)).lower() in (CHAVE, "chave")
        return Equation.parse(
            CHAVE_EQUATION if named else text, self.coefficients, self.trees.names
        )


def assign_equations(stems: Stems, fallback: str | None) -> dict[Equation, np.ndarray]:
    """Each equation with its trees: that of the species table, or else the fallback."""
    found = stems.species and stems.species.use(EQUATION.find(stems.species.table))
    if not (stems.species and found):
        return {stems.parse(CHAVE if fallback is None else fallback): np.arange(len(stems.rows))}
    table = stems.species.table
    cells = table.rows[found].astype("string").str.strip().fillna("")
    row = stems.species.closest(stems.taxa, (cells != "").to_numpy(bool))
    if fallback is None and (row < 0).any():
        raise InputError(
            f"{table.label} has no equation for {stems.taxa.named(row < 0)}. Add rows for them or "
            f"their genera, or a row * for all others."
        )
    texts, codes = np.unique([*cells, fallback or ""], return_inverse=True)
    which = codes[row]
    groups = np.split(np.argsort(which, kind="stable"), np.cumsum(np.bincount(which))[:-1])
    assigned: dict[Equation, np.ndarray] = {}
    for text, members in zip(texts.tolist(), groups, strict=False):
        if len(members):
            equation = stems.parse(text)
            assigned[equation] = np.concatenate([assigned.get(equation, members[:0]), members])
    return assigned


def evaluate(
    stems: Stems,
    equations: dict[Equation, np.ndarray],
    height_equation: str | None,
    curve_error: float,
) -> tuple[np.ndarray, Errors]:
    """The equations' values, and the errors that their inputs give them."""
    values, input_errors = stems.inputs, {}
    values["D"] = stems.values("D")
    for name in sorted({name for equation in equations for name in equation.names} - {"D"}):
        needed = np.zeros(len(stems.rows), bool)
        for equation, members in equations.items():
            needed[members] = name in equation.names
        if name == "H":
            values[name], input_errors[name] = _heights(stems, needed, height_equation, curve_error)
        elif name == "rho":
            values[name], input_errors[name] = _densities(stems, needed)
        else:
            values[name] = _other_input(stems, name, needed)

    def compute(inputs: dict[str, np.ndarray]) -> np.ndarray:
        result = np.empty(len(stems.rows))
        for equation, members in equations.items():
            part = members if len(equations) > 1 else slice(None)
            result[part] = equation({name: inputs[name][part] for name in equation.names})
        return result

    result, errors = compute(values), Errors()
    for equation, members in equations.items():
        _check_values(stems, equation, members, result[members])
    for name, of_input in input_errors.items():
        if of_input.common:
            raised = compute(values | {name: values[name] * (1 + _STEP)})
            change = np.divide(raised - result, result, np.zeros(len(result)), where=result > 0)
            errors.add(of_input, np.nan_to_num(change / _STEP))
    return result.clip(0), errors


def _check_values(
    stems: Stems, equation: Equation, members: np.ndarray, values: np.ndarray
) -> None:
    if (usable := (values >= 0) & (values < 1e12)).all():
        return
    negative = np.isfinite(values) & (values < 0)
    wrong = ~usable if negative.mean() > 0.5 else ~usable & ~negative
    first = np.argmax(wrong if wrong.any() else negative)
    start = (
        f"The equation {equation.text!r} gives {values[first]:.3g} for "
        f"{stems.trees.where(stems.rows[members[first]])}"
    )
    if wrong.any():
        raise InputError(f"{start} ({wrong.sum()} such in all). Check its signs and brackets.")
    warn(f"{start}. The {negative.sum()} trees below 0 count as 0: they are out of its range.")


def _heights(
    stems: Stems, needed: np.ndarray, curve: str | None, curve_error: float
) -> tuple[np.ndarray, Errors]:
    D, H = stems.values("D"), stems.values("H")
    stems.filled["H"] = gaps = needed & np.isnan(H)
    if not gaps.any():
        return H, Errors()
    if curve is None:
        H, errors, curve = fill_heights(D, H, gaps, stems.plot, stems.trees.label)
    else:
        equation = stems.parse(curve)
        if equation.names & {"H", "rho"}:
            raise InputError("--height-equation cannot use H or rho. Write it in terms of D.")
        inputs = {name: _other_input(stems, name, gaps) for name in equation.names - {"D"}}
        H = np.where(gaps, equation(inputs | {"D": D}), H)
        if len(wrong := np.flatnonzero(gaps & ~((H > 0) & (H < TALLEST)))):
            raise InputError(
                f"--height-equation gives {H[wrong[0]]:.3g} m for "
                f"{stems.trees.where(stems.rows[wrong[0]])}. It takes D in cm, and gives metres."
            )
        errors = Errors(common=[(curve_error * gaps, None)])
        errors.scatter(HEIGHT_SCATTER * gaps)
    stems.notes.append(f"Heights filled: {gaps.sum():,}, by {curve}.")
    return H, errors


def _densities(stems: Stems, needed: np.ndarray) -> tuple[np.ndarray, Errors]:
    rho, sd, counts = stems.values("rho"), stems.values("rho_sd"), {}
    stems.filled["rho"] = gaps = needed & np.isnan(rho)
    table = stems.species.table if stems.species else None
    listed = measure_density(table, stems.trees.reading.for_other(table)) if table else {}
    if stems.species and listed:
        stems.species.use(listed["rho"].column)
        row = stems.species.closest(stems.taxa, listed["rho"].values > 0)
        found = gaps & (row >= 0)
        rho[found] = listed["rho"].values[row[found]]
        sd[found] = listed["rho_sd"].values[row[found]] if "rho_sd" in listed else np.nan
        counts["the species table"], gaps = int(found.sum()), gaps & ~found
    if np.isnan(rho).all():
        raise InputError(
            f"{stems.trees.label} has no wood densities. Give --density a column or one value such "
            "as 0.6, add a column wood_density to --species-table, or use an equation without rho."
        )
    rho, errors, by_level = fill_densities(rho, sd, gaps, stems.taxa, stems.plot)
    counts |= {f"the {level} mean": count for level, count in by_level.items()}
    if stems.filled["rho"].any():
        parts = ", ".join(f"{count:,} from {source}" for source, count in counts.items() if count)
        stems.notes.append(f"Wood densities filled: {parts}.")
    return rho, errors


def _other_input(stems: Stems, name: str, needed: np.ndarray) -> np.ndarray:
    if stems.species and name in stems.coefficients:
        values = stems.by_species(name)
        if (gaps := needed & np.isnan(values)).any():
            raise InputError(
                f"{stems.species.table.label} has no {name!r} for {stems.taxa.named(gaps)}. Add "
                "rows for them or their genera, or a row * for all others."
            )
        return values
    values = stems.trees.numbers(name)[stems.rows]
    if len(empty := stems.rows[needed & np.isnan(values)]):
        raise InputError(
            f"An equation uses {name!r}, which is empty in {stems.trees.where(empty[0])}. Fill it "
            "in. Only the gaps of H and rho are filled for you."
        )
    return values
