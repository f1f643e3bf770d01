"""A saved model outlives its choice when `resume` adds trials, until a final job replaces it."""

from ..evaluate.model import SavedModel
from ..store.run import RunFolder


def describe_outdated_model(run: RunFolder, model: SavedModel) -> str | None:
    """None if `model` is that of the run's current choice."""
    summary = run.standings() or {}
    chosen = summary.get("chosen") if summary.get("finished") else None
    if chosen and (chosen["trial"], chosen["best_epoch"]) == (model.trial.number, model.epochs):
        return None
    current = f"The choice is now {chosen['family']} trial {chosen['trial']}" if chosen else "The sweep is unfinished"
    return (
        f"The saved model is {model.trial.family} trial {model.trial.number}, fitted before the run was resumed. "
        f"{current}; `predict` uses the saved model until it is replaced by: sweeps final {run.argument}"
    )
