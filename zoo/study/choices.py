"""What a fitted model chose for itself: settings, weights and features."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zoo.data.tables import write_table
from zoo.models.base import FrameRegressor

HISTORY, CONVERGENCE = "history.csv", "convergence.png"
SELECTION = ("selection.csv", "selection.png")
_WRAPPED = ("estimator_", "best_model_", "best_estimator_")


def summarise_choices(model: Any) -> dict[str, Any]:
    facts = {}
    if selection := _part_with(model, "scores_", "selected_"):
        facts["selected_features"] = selection.selected_
    if search := _part_with(model, "history_", "best_params_"):
        facts["settings"] = search.best_params_
    if blend := _part_with(model, "members_", "weights_"):
        facts["weights"] = blend.weights_.to_dict()
    if regional := _part_with(model, "blend_", "regional_"):
        facts["own_model_weights"] = regional.blend_
    if kriged := _part_with(model, "kriging_"):
        facts["kriged"] = kriged.kriging_ is not None
    if (trended := _part_with(model, "trend_")) and (term := trended.trend_):
        facts |= {"trend_per_year": term.per_year, "seasonal_range": term.seasonal_range}
    return facts


def write_choices(folder: Path, model: Any, unit: str | None) -> None:
    """The search's history and the selection's scores, with their figures, where there are any."""
    from zoo.report.curves import plot_convergence, plot_selection

    if search := _part_with(model, "history_", "best_params_"):
        write_table(search.history_, folder / HISTORY)
        if len(search.history_) > 1:
            plot_convergence(search.history_, unit).savefig(folder / CONVERGENCE)
    if selection := _part_with(model, "scores_", "selected_"):
        write_table(selection.scores_, folder / SELECTION[0])
        plot_selection(selection.scores_, unit).savefig(folder / SELECTION[1])


def _part_with(model: Any, *attributes: str) -> Any:
    found = (part for part in _parts(model) if all(hasattr(part, name) for name in attributes))
    return next(found, None)


def _parts(model: Any) -> Iterator[Any]:
    """A model, the one that it wraps, and so on."""
    while isinstance(model, FrameRegressor):
        yield model
        model = next((getattr(model, name) for name in _WRAPPED if hasattr(model, name)), None)
