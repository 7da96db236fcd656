"""Results on stdout. Users' text is never read as markup."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

from zoo.report.words import amount, with_interval

_MOST_GROUPS = 40
_LEADERBOARD = {
    "rmse": "RMSE",
    "mae": "MAE",
    "bias": "bias",
    "r2": "R²",
    "pearson_r": "r",
    "relative_rmse": "RMSE %",
}


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], numeric: bool) -> None:
    table = Table(box=None, pad_edge=False)
    for place, title in enumerate(header):
        right = numeric and place > 0 and title != "note"
        table.add_column(title, justify="right" if right else "left", no_wrap=right or not place)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200  # one line for each row, for grep
    console.print(table)


def print_leaderboard(board: Any) -> None:
    print(f"Out-of-fold scores on {board['n'].max()} plots. Folds: {board['cv'].iloc[0]}.")
    rows = [
        [row["model"], *(_score(row[name], name, board["rmse"].min()) for name in _LEADERBOARD)]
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
            [row["group"], f"{row['n']:,}", *(_score(row[k], k, least) for k in [*models, "p"])]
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


def print_whole(totals: Any) -> None:
    """The first row of a table of totals, at its last date."""
    from zoo.mapping.totals.table import latest_totals

    whole = latest_totals(totals).iloc[0]
    column = "total" if whole["total"] == whole["total"] else "mean"
    over = f" over {amount(whole['mapped_ha'], 'ha')}" if whole["mapped_ha"] > 0 else ""
    over += f" in {whole['time']}" if "time" in whole else ""
    lines = {column: f"{column.capitalize()}{over}"} | {"mean": "Mean" + over * (column == "mean")}
    lines |= {"carbon": "Carbon", "co2e": "CO₂e", f"assisted_{column}": "Model-assisted"}
    for name, label in lines.items():
        if name in whole and whole[name] == whole[name]:
            print(f"{label}: {with_interval(whole, name)}.")
    if "outside_share" in whole:
        print(f"{whole['outside_share']:.1%} of the map is outside the area of applicability.")
    if whole["note"]:
        print(f"Note: {whole['note']}.")


def print_dates(totals: Any) -> None:
    """The whole map's rows, if there are several dates."""
    dates = totals[(totals["zone"] == totals["zone"].iloc[0]) & totals["mean"].notna()]
    if 1 < len(dates) <= _MOST_GROUPS:
        column = "total" if dates["total"].notna().all() else "mean"
        for row in dates.to_dict("records"):
            print(f"  {row['time']}: {with_interval(row, column)}")
    elif len(dates) > 1:
        first, last = dates["time"].iloc[[0, -1]]
        print(f"There are means for {len(dates):,} dates, from {first} to {last}.")


def print_change(whole: Any) -> None:
    unclear = whole["change_lower"] <= 0 <= whole["change_upper"]
    print(
        f"Change from {whole['from']} to {whole['to']}: {with_interval(whole, 'change')}"
        + (", which cannot be told from none." if unclear else ".")
    )
    for mode in ("growth", "cover_loss", "expansion", "forest_loss", "remainder"):
        if mode in whole:
            size, area = amount(whole[mode], whole["total_unit"]), amount(whole[f"{mode}_ha"], "ha")
            print(f"  {mode.replace('_', ' ')}: {size} on {area}")
    if whole["note"]:
        print(f"Note: {whole['note']}.")


def print_study(study: Any) -> None:
    summary = study.summary
    if summary["alarms"]:
        print(f"WARNING: {' '.join(summary['alarms'])}")
    if study.totals is not None:
        print_whole(study.totals)
        print_dates(study.totals)
    if study.change is not None:
        print_change(study.change.iloc[0])
    unit = f" {summary['unit']}" if summary["unit"] else ""
    rmse, bias, r2, width = (
        _score(summary[name], name, summary["rmse"])
        for name in ("rmse", "bias", "r2", "mean_width")
    )
    print(f"{summary['model']}: RMSE {rmse}{unit}, bias {bias}, R² {r2}. Folds: {summary['cv']}.")
    print(
        f"{100 * summary['level']:g}% intervals held {summary['coverage']:.1%} of the held-out "
        f"plots, and were {width} wide on average."
    )
    for kind, other in [*summary.get("left_out", {}).items()][1:]:
        rmse, bias, r2 = (_score(other[n], n, summary["rmse"]) for n in ("rmse", "bias", "r2"))
        print(
            f"With {'dates' if kind == 'time' else 'places'} left out: RMSE {rmse}{unit}, bias "
            f"{bias}, R² {r2}; the intervals held {other['coverage']:.1%}. Folds: {other['cv']}."
        )
    _print_choices(summary)
    if summary["dropped"]:
        reasons = ", ".join(f"{count} {reason}" for reason, count in summary["dropped"].items())
        print(f"Plots dropped: {reasons}. They are listed in dropped.csv.")
    if summary["n_scored"] < summary["n_plots"]:
        print(
            f"{summary['n_plots'] - summary['n_scored']} plots only trained, and were not scored."
        )
    print()
    print_leaderboard(study.leaderboard)
    if summary["scored_as"] != summary["model"]:
        print(
            f"{summary['scored_as']} chooses anew inside each fold. Its score is the one to report."
        )
    print(f"\nWritten to {study.folder}. Start with report.html.")


def print_tuning(tuning: Any) -> None:
    best = tuning.best
    rmse = _score(best["search_rmse"], "rmse", best["search_rmse"])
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


def _score(value: float | None, name: str, rmse: float) -> str:
    """Values in the target's unit get the decimals that give the RMSE four digits."""
    if value is None or value != value:
        return "-"
    in_units = min(8, max(0, 3 - int(f"{rmse:e}".split("e")[1])))
    decimals = {"p": 3, "r2": 3, "pearson_r": 3, "relative_rmse": 1}.get(name, in_units)
    return f"{value:.{decimals}f}"
