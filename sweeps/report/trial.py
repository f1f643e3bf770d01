"""One trial: its parameters and folds, why it stopped, and how to train it again."""

import shlex
from typing import Any

from ..config.repeat import as_overrides, of_one_trial
from ..errors import InputError
from ..evaluate.results import Results
from ..metric_names import stored_as
from .terminal import last_line
from .text import Stored, aligned, first_folds, mean_and_spread, metric_name, number, parameters


def about_trial(results: Results, trial: int) -> dict[str, Any]:
    if (row := results.trials.get(trial)) is None:
        numbers = sorted(results.trials)
        known = f"Its trials are numbered from {numbers[0]} to {numbers[-1]}" if numbers else "It has none yet"
        raise InputError(f"--trial {trial}: the run has no such trial. {known}; trials.parquet lists them.")
    columns = [name for name in results.curves_table.column_names if name not in ("trial", "fold", "epoch")]
    return row | {
        "task": results.summary["task"],
        "metric": results.metric,
        "why_it_stopped": _why_it_stopped(results, row),
        "curves": {name: results.curves(trial, name).tolist() for name in columns},
        "command": format_trial_command(results, trial),
    }


def format_trial_command(results: Results, trial: int) -> str:
    """The command that trains only this trial again."""
    row = results.trials[trial]
    epochs = row["epochs"] if row["status"] != "failed" and row["epochs"] else None
    if results.rungs(row["family"]) == [1] or epochs is None:
        epochs = results.settings.asha_of(row["family"]).max_epochs
    settings = of_one_trial(results.settings, row["family"], row["params"], epochs, results.manifest["cv"])
    return shlex.join(["sweeps", "run", *as_overrides(settings)])


def _why_it_stopped(results: Results, row: Stored) -> str:
    epochs, asha, rungs = row["epochs"], results.settings.asha_of(row["family"]), results.rungs(row["family"])
    if row["status"] == "failed":
        return f"It failed: {last_line(row['error'])}"
    if row["status"] == "diverged":
        return f"It diverged: at epoch {epochs} a fold's validation loss was not a finite number."
    if row["status"] == "unfinished":
        return "It has not ended: the sweep is running, was cut off, or ran out of time before this trial began."
    if row["status"] == "complete":
        if epochs == rungs[-1]:
            return (
                "It is complete: its one fit is made."
                if rungs == [1]
                else f"It is complete: it had all {epochs} epochs."
            )
        if asha.patience and epochs - row["best_epoch"] >= asha.patience:
            return f"It is complete: it had not improved for {asha.patience} epochs (asha.patience) by epoch {epochs}."
        return f"It counts as complete: it led its family at epoch {epochs}, when search.seconds ran out."
    place, judged = results.standing_at_rung(row["trial"])
    is_stale = asha.patience and epochs - (row["best_epoch"] or 0) >= asha.patience
    if not (epochs in rungs or is_stale) or (results.settings.search.seconds and place <= judged // asha.factor):
        return f"It counts as pruned: it was at epoch {epochs} when search.seconds ran out."
    on = f", on {first_folds(row['folds'])} (asha.folds)" * (row["folds"] < results.summary["folds"])
    if rungs == [1]:
        return (
            f"It was pruned{on}. It is number {place:,} of {judged:,} there, and one in {asha.factor} gets all folds."
        )
    if epochs not in rungs:
        return f"ASHA pruned it{on}. It had stopped improving by epoch {epochs}, and others did better at a later rung."
    return (
        f"ASHA pruned it at the rung at epoch {epochs}{on}. It is number {place:,} of the {judged:,} {row['family']} "
        f"trials that got there, and one in {asha.factor} goes on."
    )


def trial_text(trial: Stored) -> str:
    lines = [f"Trial {trial['trial']}, {trial['family']}: {trial['status']}", f"  {parameters(trial['params'])}", ""]
    if epoch := trial["best_epoch"]:
        names = {"train_loss": "training loss", "valid_loss": metric_name("loss", trial["task"])}
        rows = [["fold", *(names.get(name, metric_name(name)) for name in trial["curves"])]]
        for fold, values in enumerate(zip(*trial["curves"].values(), strict=True)):
            rows.append([str(fold), *(number(curve[epoch - 1]) for curve in values)])
        name, key = metric_name(trial["metric"], trial["task"]), stored_as(trial["metric"])
        at = f", at epoch {epoch} of {trial['epochs']}" * (trial["epochs"] > 1)
        if trial["loss_mean"] is None:
            verdict = f"That is its best{at}. It lacks the other folds, so it has no score."
        else:
            verdict = f"Its {name} is {mean_and_spread(trial, key)}{at}."
        lines += [*aligned(rows), "", verdict]
    return "\n".join([*lines, trial["why_it_stopped"], "", "To train just this trial again:", f"  {trial['command']}"])
