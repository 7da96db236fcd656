"""Results on stdout. Users' text is never read as markup."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table

from zoo.report.headline import score, study_lines
from zoo.report.words import number, scaled
from zoo.runtime.errors import listing

_MOST_GROUPS = 40
_LEAST_WRAPPED = 20
_LEADERBOARD = {
    "rmse": "RMSE",
    "mae": "MAE",
    "bias": "bias",
    "r2": "R²",
    "pearson_r": "r",
    "relative_rmse": "RMSE %",
}


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], numeric: bool) -> None:
    table = Table(box=None, pad_edge=False)
    for place, title in enumerate(header):
        right = numeric and place > 0 and title != "note"
        table.add_column(title, justify="right" if right else "left", no_wrap=right or not place)
    rows = list(rows)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200  # one line for each row, for grep
    # Rich would cut digits off to fit. A line that the terminal folds at least keeps them.
    needed = 0
    for column, *cells in zip(table.columns, header, *rows, strict=True):
        lengths = [*map(cell_len, cells)]
        words = [cell_len(word) for cell in cells for word in cell.split()]
        wrapped = max(min(max(lengths), _LEAST_WRAPPED), *words, 0)
        needed += 2 + (max(lengths) if column.no_wrap else wrapped)
    console.width = max(console.width, needed - 2)
    console.print(table)


def print_zones(totals: Any, all_of_them: str) -> None:
    """The zones of a table of totals at its last date, narrow enough for 80 columns."""
    from zoo.mapping.totals.table import latest_totals

    totals = latest_totals(totals)
    whole, shown = totals.iloc[0], totals[1:][:_MOST_GROUPS]
    if shown.empty:
        return
    kind = "total" if shown["total"].notna().any() else "mean"
    factor, unit = scaled(shown[kind].abs().median(), whole[f"{kind}_unit"])
    columns = {"mapped ha": "mapped_ha", "mean": "mean"} if kind == "total" else {}
    cells = [[label, *(number(v, 4) for v in shown[name])] for label, name in columns.items()]
    for label, name in [(kind, kind), ("assisted", f"assisted_{kind}"), ("carbon", "carbon")]:
        if name in shown:
            middle, lower, upper = (shown[name + end] / factor for end in ("", "_lower", "_upper"))
            cells.append([label, *(number(each, 5) for each in middle)])
            if label != "carbon" and lower.notna().any():
                spans = map(_span, middle, lower, upper, strict=True)
                cells.append([f"{100 * whole['level']:g}% interval", *spans])
    header, *rows = zip(["zone", *map(str, shown["zone"])], *cells, strict=True)
    when = f" in {whole['time']}" if "time" in whole else ""
    print(f"\n{kind.capitalize()}s by zone{when}{f', in {unit}' if unit else ''}:")
    print_table(header, rows, numeric=True)
    if rest := len(totals) - 1 - len(shown):
        print(f"And {rest:,} more zones. {all_of_them}")
    notes = shown.assign(note=shown["note"].str.split("; ")).explode("note")
    for note, zones in notes.groupby("note", sort=False)["zone"]:
        if note and note not in whole["note"].split("; "):  # that was said of the whole
            print(f"Note on {listing(zones, 5)}: {note}.")


def _span(middle: float, lower: float, upper: float) -> str:
    return f"{number(lower, 5, middle)} to {number(upper, 5, middle)}" if lower == lower else "–"


def print_leaderboard(board: Any) -> None:
    print(f"Out-of-fold scores on {board['n'].max()} plots. Folds: {board['cv'].iloc[0]}.")
    rows = [
        [row["model"], *(score(row[name], name, board["rmse"].min()) for name in _LEADERBOARD)]
        for row in board.to_dict("records")
    ]
    print_table(["model", *_LEADERBOARD.values()], rows, numeric=True)
    print_ties(board, "model")
    _print_by_group(board)


def _print_by_group(board: Any) -> None:
    from zoo.assessment.by_group import group_comparisons

    for name, table in group_comparisons(board).items():
        print(f"\n{name} against the global model: RMSE by group, and the paired test's p.")
        models, least = [*table.columns[2:-1]], board["rmse"].min()
        rows = [
            [row["group"], f"{row['n']:,}", *(score(row[k], k, least) for k in [*models, "p"])]
            for row in table[:_MOST_GROUPS].to_dict("records")
        ]
        print_table(["group", "plots", *models, "p"], rows, numeric=True)
        if rest := len(table) - len(rows):
            print(f"And {rest:,} smaller groups, which the leaderboard's file has too.")


def print_ties(board: Any, column: str) -> None:
    best, *tied = board[column][board["tied_with_best"]]
    if tied:
        print(f"Cannot be told from {best}: {', '.join(tied)}.")
    elif board["rmse"].count() > 1:
        print(f"All others are worse than {best} (paired tests, with Holm's correction).")


def print_study(study: Any) -> None:
    summary = study.summary
    print_lines(study_lines(study))
    _print_choices(summary)
    if summary["dropped"]:
        reasons = ", ".join(f"{count} {reason}" for reason, count in summary["dropped"].items())
        print(f"Plots dropped: {reasons}. They are listed in dropped.csv.")
    if unscored := summary["n_plots"] - summary["n_scored"]:
        print(f"{unscored:,} plots are outside the mask or in no test fold, so they only trained.")
    if study.totals is not None:
        print_zones(study.totals, "totals.csv has them all.")
    print()
    print_leaderboard(study.leaderboard)
    if summary["scored_as"] != summary["model"]:
        print(
            f"{summary['scored_as']} chooses anew inside each fold. Its score is the one to report."
        )
    print(f"\nWritten to {study.folder}. Start with report.html.")


def print_tuning(tuning: Any) -> None:
    best = tuning.best
    rmse = score(best["search_rmse"], "rmse", best["search_rmse"])
    states = ", ".join(f"{count} {state}" for state, count in best["trials"].items())
    print(f"{best['model']}: {len(tuning.history)} trials ({states}). Folds: {best['cv']}.")
    _print_choices(best)
    by_member = best["settings"] if "weights" in best else {best["model"]: best["settings"]}
    rows = [
        [name, key, f"{value:.4g}" if isinstance(value, float) else str(value)]
        for name, settings in by_member.items()
        if best.get("weights", {}).get(name, 1)
        for key, value in settings.items()
    ]
    if rows:
        print_table(["model", "setting", "best value"], rows, numeric=False)
    print(
        f"\nThe best RMSE was {rmse}. The search chose on these folds, so do not report it: "
        "`zoo run` with --optimizer gives the score of the whole search."
    )
    print(f"Written to {tuning.folder}")


def _print_choices(facts: dict[str, Any]) -> None:
    if "selected_features" in facts:
        print(f"Selected features: {', '.join(facts['selected_features'])}.")
    if weights := facts.get("own_model_weights"):
        shown = ", ".join(f"{w:.0%} in {group}" for group, w in [*weights.items()][:_MOST_GROUPS])
        print(f"The weight of the group's own model: {shown}.")
    if "trend_per_year" in facts:
        season = f", and a season with a range of {facts['seasonal_range']:.3g}"
        season *= bool(facts["seasonal_range"])
        print(f"Under the model lies a trend of {facts['trend_per_year']:.3g} a year{season}.")
    if "weights" in facts:
        heaviest = sorted(facts["weights"].items(), key=lambda pair: -pair[1])
        blend = ", ".join(f"{weight:.0%} {name}" for name, weight in heaviest if weight)
        print(f"The blend: {blend}{'; with kriged residuals' if facts.get('kriged') else ''}.")
