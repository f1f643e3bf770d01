"""A sweep's standings: the leaderboard, what can be concluded from it, and the next command."""

import math
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from ..metric_names import sign, stored_as
from .final_result import final_result
from .text import Stored, aligned, candidate, count, duration, mean_and_spread, metric_name, number, printable
from .understood import scheme, seal_warnings

_CLOSE = 0.2


def status_counts(statuses: Mapping[str, int]) -> str:
    order = ("complete", "pruned", "diverged", "failed", "unfinished")
    return ", ".join(f"{statuses[status]:,} {status}" for status in order if statuses.get(status))


def judged_key(summary: Stored) -> str:
    return stored_as(summary["select"]["metric"])


def _costs(costs: Stored | None) -> list[str]:
    if costs is None:
        return ["", "", ""]
    size, row_seconds = costs["size"], costs["predict_seconds_a_row"]
    micros = f"{1e6 * row_seconds:,.{(row_seconds < 1e-5) + (row_seconds < 1e-6)}f} µs" if row_seconds else ""
    return [f"{size:,}" if size else "", micros, duration(costs["seconds"])]


def ranked_families(summary: Stored) -> list[str]:
    metric, key, best = summary["select"]["metric"], judged_key(summary), summary["families"]

    def rank(name: str) -> tuple[float, ...]:
        return (sign(metric) * best[name][f"{key}_mean"], best[name]["loss_mean"]) if name in best else (math.inf,)

    return sorted(summary["statuses"], key=rank)


def leaderboard_rows(summary: Stored) -> list[dict[str, Any]]:
    """For programs: each family's best trial with what it cost, and the baseline."""
    rows = [
        {"family": name, **summary["families"].get(name, {}), **summary["costs"][name]}
        for name in ranked_families(summary)
    ]
    return [*rows, {"family": "baseline", **summary["baseline"]}]


def leaderboard_cells(summary: Stored) -> list[list[str]]:
    metric, key, task, best = summary["select"]["metric"], judged_key(summary), summary["task"], summary["families"]
    columns: dict[str, Callable[[Stored], str]] = {
        metric_name(metric, task): lambda result: mean_and_spread(result, key)
    }
    if any(f"{key}_corrected" in result for result in best.values()):
        columns["corrected"] = lambda result: number(result[f"{key}_corrected"]) if "trial" in result else ""
    if key != "loss":
        columns[metric_name("loss", task)] = lambda result: mean_and_spread(result, "loss")
    elif task == "regression":
        columns["root"] = lambda result: number(math.sqrt(result["loss_mean"]))

    def row(name: str, result: Stored | None, trials: str) -> list[str]:
        cells = (
            [cell(result) for cell in columns.values()] if result else ["no complete trial", *[""] * (len(columns) - 1)]
        )
        return [name, *cells, *_costs(summary["costs"].get(name)), trials]

    rows = [["family", *columns, "size", "a row", "time", "trials"]]
    rows += [row(name, best.get(name), status_counts(summary["statuses"][name])) for name in ranked_families(summary)]
    rows.append(
        row("baseline", summary["baseline"], f"predicts the {'mean' if task == 'regression' else 'class shares'}")
    )
    return rows


def format_training_paths(summary: Stored) -> list[str]:
    """One line for each family. Those that were only batched share the first."""
    by_family = {name: paths for name, paths in (summary.get("training_paths") or {}).items() if paths}
    batched = [name for name, paths in by_family.items() if list(paths) == ["batched"]]
    lines = [f"{', '.join(batched)} trained: batched"] * bool(batched)
    for name, paths in by_family.items():
        if name not in batched:
            counted = [f"{path} ({count(trial_count, 'trial')})" for path, trial_count in paths.items()]
            lines.append(f"{name} trained: {'; '.join(counted if len(paths) > 1 else paths)}")
    return [printable(" ".join(line.split())) for line in lines]


def get_corrected_score(summary: Stored) -> float | None:
    """The one corrected score that is shown for the chosen trial: its leaderboard row's, if it has a row."""
    chosen = summary["chosen"]
    family_best = summary["families"][chosen["family"]]
    result: Stored = family_best if family_best["trial"] == chosen["trial"] else chosen
    return result.get(f"{judged_key(summary)}_corrected")


def leaderboard(summary: Stored) -> str:
    over = "mean ± standard deviation over" if summary["folds"] > 1 else "on"
    lines = [
        f"{summary['target']} in {summary['source']}: each family's best trial, {over} {scheme(summary)}",
        "",
        *aligned(leaderboard_cells(summary)),
    ]
    if training_paths := format_training_paths(summary):
        lines += ["", *training_paths]
    for name, error in summary["errors"].items():
        failed = count(summary["statuses"][name]["failed"], "trial")
        lines += ["", f"{failed} of {name} failed (trials.parquet has the errors). The first: {last_line(error)}"]
    return "\n".join(lines)


def last_line(traceback: str) -> str:
    lines = traceback.strip().splitlines()
    after_frames = max(
        (place for place, line in enumerate(lines) if line.startswith("  ") and "Traceback" in lines[0]), default=-1
    )
    return lines[min(after_frames + 1, len(lines) - 1)][:300]


def contrast(pair: Stored, metric: str) -> str:
    size = f"{number(pair['difference'])} ± {number(pair['standard_error'])} in {metric}"
    p = "p < 0.001" if pair["p_holm"] < 0.001 else f"p = {pair['p_holm']:.2g}"
    if pair["detectable"]:
        return f"{pair['better']} beats {pair['worse']} by {size} ({p})."
    return f"{pair['better']} and {pair['worse']}: no detectable difference ({size}, {p})."


def comparison(pair: Stored, summary: Stored) -> str:
    cv, is_close = summary["cv"], not pair["detectable"] and pair["p_holm"] < _CLOSE
    can_repeat = cv["name"] == "kfold" and cv["repeats"] == 1 and "time" not in summary["split_by"]
    close = " It is close: cv.repeats=3 may settle it." * (can_repeat and is_close)
    return contrast(pair, metric_name(summary["select"]["metric"], summary["task"])) + close


def worth_telling(pairs: list[Stored]) -> list[Stored]:
    """Of many families, only how the best compares with each."""
    return pairs if len(pairs) <= 3 else [pair for pair in pairs if pair["better"] == pairs[0]["better"]]


def _choice(summary: Stored) -> str:
    chosen, key, task = summary["chosen"], judged_key(summary), summary["task"]
    lines = [f"{'Chosen' if summary['finished'] else 'Best so far'}: {candidate(chosen)}"]
    if "picked" in chosen:
        own = summary["chosen_by_sweep"]
        lines.append(f"  Picked with {chosen['picked']}. The sweep chose {own['family']}, trial {own['trial']}.")
    elif summary["select"]["rule"] == "one_se":
        lines.append("  The simplest trial within one standard error of the best.")
    if (corrected := get_corrected_score(summary)) is not None:
        name, plain = metric_name(summary["select"]["metric"], task), number(chosen[f"{key}_mean"])
        lines.append(f"  Its {name} is {plain}, and {number(corrected)} when corrected for selection bias.")
    if "rotating_loss" in chosen:
        lines.append(
            f"  Its {metric_name('loss', task)} is {number(chosen['rotating_loss'])} on the rotating fold, whose rows "
            f"a network trains on in other epochs, and {number(chosen['loss_mean'])} on the holdout, which decides."
        )
    return "\n".join(lines)


def _diagnosis(found: Stored) -> str:
    return f"- {found['message']}\n  Try: {shlex.join(found['overrides'])}"


def next_command(summary: Stored, run: str) -> tuple[str, str] | None:
    """What it is for, and the command."""
    if "test" in summary or "estimate" in summary:
        return "Next", f"sweeps predict {run} NEW_ROWS.csv --out predictions.csv"
    if not summary["finished"]:
        return "The sweep was cut off. To finish it", f"sweeps resume {run}"
    if not summary["chosen"]:
        return None
    if not summary["rows"]["test"]:
        return "No rows are sealed. Next, to fit the model on all rows", f"sweeps final {run}"
    return "Next, when you have decided", f"sweeps final {run}" + " --reopen REASON" * bool(summary["seal"]["openings"])


def _next_step(summary: Stored, run: str, running: bool) -> str:
    seal, rows, command = summary["seal"], summary["rows"]["test"], ": ".join(next_command(summary, run) or [])
    if "test" in summary or "estimate" in summary:
        return f"{final_result(summary)}\n\n{command}"
    if running:
        return "The sweep is still running."
    if not (summary["finished"] and summary["chosen"] and rows):
        return command
    closed = f"This run has not opened the seal on its {count(rows, 'test row')}. It opens once."
    return "\n".join([*[closed] * (not seal["openings"]), *seal_warnings(seal, rows), command])


def standings(summary: Stored, run: str, running: bool = False) -> str:
    """`run` is quoted for a shell."""
    parts = [
        leaderboard(summary),
        "\n".join(comparison(pair, summary) for pair in worth_telling(summary.get("comparisons", []))),
        _choice(summary) if summary["chosen"] else "",
        "\n".join(map(_diagnosis, summary.get("diagnoses", []))),
        _next_step(summary, run, running),
    ]
    return "\n\n".join(filter(None, parts))
