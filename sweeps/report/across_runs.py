"""Several runs side by side, for the terminal."""

from ..metric_names import stored_as
from .final_result import independence
from .terminal import contrast, worth_telling
from .text import Stored, aligned, mean_and_spread, metric_name, number


def comparison_of_runs(compared: Stored) -> str:
    parts = [_of_table(table) for table in compared["tables"]]
    parts += [_by_families(compared)] if "mean_ranks" in compared else []
    parts += ["\n".join(f"{run['run']} is left out: {run['why']}." for run in compared["left_out"])]
    return "\n\n".join(filter(None, parts))


def _of_table(table: Stored) -> str:
    name, key = metric_name(table["metric"], table["task"]), stored_as(table["metric"])
    rows, notes = [["run", "", "chosen", name, "whole sweep, corrected", "test"]], []
    for run in table["runs"]:
        chosen, test = run["chosen"], run["test"]
        scored = "not scored" * bool(run["rows"]["test"])
        if test:
            scored = number(({"loss": test["loss"]} | test["metrics"])[table["metric"]])
            scored += f" ({test['verdict']} on {', '.join(test['require'])})" if test["verdict"] else ""
            notes += [f"{run['run']}: {warning}" for warning in independence(run)]
        about = f"{chosen['family']}, trial {chosen['trial']}", mean_and_spread(chosen, key)
        rows.append([run["run"], run["label"], *about, number(run["corrected"]), scored])
    notes += [contrast(pair, name) for pair in worth_telling(table["comparisons"])]
    if not table["same_folds"]:
        notes.append("Runs with different folds are not paired. The same seed and cv give the same folds.")
    lines = [f"{table['target']} in {table['source']}", "", *aligned(rows)]
    return "\n".join(lines + [""] * bool(notes) + notes)


def _by_families(compared: Stored) -> str:
    tables, ranks = compared["tables"], compared["mean_ranks"]
    names = sorted({name for table in tables for name in table["families"]}, key=lambda n: (ranks.get(n, 1e9), n))
    rows = [["table", "", *names]]
    for table in tables:
        scores = (number(table["families"][name]) if name in table["families"] else "" for name in names)
        rows.append([f"{table['target']} in {table['source']}", metric_name(table["metric"], table["task"]), *scores])
    if ranks:
        rows.append(["mean rank", "", *(f"{ranks[name]:.2f}" if name in ranks else "" for name in names)])
        least = compared["critical_difference"]
        verdict = f"Over {len(tables)} tables, mean ranks that differ by less than {least:.2f} may do so by chance."
    else:
        fewest = min(tables, key=lambda table: len(table["families"]))
        verdict = (
            f"Ranks need two families that every table has. {fewest['source']} has {', '.join(fewest['families'])}."
        )
    return "\n".join(
        ["Each family's corrected score, as the mean over a table's runs", "", *aligned(rows), "", verdict]
    )
