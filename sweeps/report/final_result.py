"""What the final job prints: what it would score, and the result."""

from ..metric_names import sign
from .text import Stored, aligned, candidate, count, metric_name, number
from .understood import seen_warning

_FEW_BLOCKS = 20


def bound_text(metric: str, bound: float) -> str:
    return f"at {'most' if sign(metric) > 0 else 'least'} {bound:,.12g}"


def _threshold(decided: Stored) -> str:
    metric = decided["threshold_tuned_for"]
    tuned = f", tuned for {metric_name(metric)} on the out-of-fold predictions" if metric else ""
    return f"{decided['threshold']:.4g}{tuned}"


def _averaging(decided: Stored) -> str:
    return f", as the average of {decided['models']} fold models" if decided["models"] > 1 else ""


def dry_run(summary: Stored, decisions: Stored, opening: int | None, will_refit: bool) -> str:
    """`opening` is None where no test row would be scored."""
    rows, task = summary["rows"], summary["task"]
    if "test" in summary:
        scoring = f"nothing: the result of opening {summary['test']['opening']} is stored"
    elif opening is None:
        scoring = "nothing, as no row is sealed: the result would be the corrected cross-validation estimate"
    else:
        scoring = f"{count(rows['test'], 'sealed row')}, as opening {opening}" + ", no longer independent" * (
            opening > 1
        )
    bounds = [f"{metric_name(name, task)} {bound_text(name, bound)}" for name, bound in decisions["require"].items()]
    lines = [
        "Dry run: nothing was fitted, recorded or opened.\n",
        f"Candidate  {candidate(decisions['chosen'], indent=11)}",
        f"Fit on     {count(rows['development'], 'development row')}{_averaging(decisions)}",
        *([] if decisions["threshold"] is None else [f"Threshold  {_threshold(decisions)}"]),
        f"Score on   {scoring}",
        *(["Then       refit on the development and test rows, for predict"] if will_refit else []),
        f"GO needs   {', '.join(bounds) or 'nothing: there is no final.require.METRIC'}",
    ]
    return "\n".join(lines + seen_warning(summary["seal"]["seen_test_rows"], rows["test"]))


def _result(summary: Stored) -> tuple[Stored, Stored]:
    """With the loss and the metrics by name."""
    result = summary.get("test") or summary["estimate"]
    return result, {"loss": result["loss"], **result["metrics"]}


def metric_cells(summary: Stored) -> list[list[str]]:
    (result, values), rows = _result(summary), [["", "", "95% interval"]]
    for name, value in values.items():
        interval = " to ".join(map(number, result["intervals"][name] or [])) or "undefined"
        rows.append([metric_name(name, summary["task"]), number(value), interval])
    return rows


def final_result(summary: Stored) -> str:
    if "test" in summary:
        title = f"Test result on {count(summary['rows']['test'], 'sealed row')}, opening {summary['test']['opening']}"
    else:
        title = "Corrected cross-validation estimate for the whole sweep. It is not a test result: no rows were sealed."
    parts = [title], aligned(metric_cells(summary)), notes(summary), verdict(summary)
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def notes(summary: Stored) -> list[str]:
    notes, split_by, (result, _) = [], summary["split_by"], _result(summary)
    if result["models"] > 1:
        notes.append(f"The model is the average of {result['models']} fold models.")
    if result["positive"]:
        at = "" if result["threshold"] is None else f", predicted from a probability of {_threshold(result)}"
        notes.append(f"The positive class is {result['positive']}{at}.")
    if summary["task"] == "multiclass":
        notes.append("Precision, recall, F1, ROC AUC and average precision are means over the classes.")
    if summary["weight"]:
        notes.append(f"Rows are weighted by {summary['weight']}.")
    if "test" not in summary:
        return notes
    if split_by:
        blocks = count(result["blocks"], "group" if "group" in split_by else "period")
        rough = " With so few, they are rough." if result["blocks"] < _FEW_BLOCKS else ""
        rough = rough if result["blocks"] > 1 else " That gives none."
        notes.append(f"The intervals resample {blocks} of {split_by.get('group') or split_by['time']}.{rough}")
    notes += [f"Among the test rows: {amount:,} {flaw}." for flaw, amount in result["flaws"].items()]
    return notes + independence(summary)


def verdict(summary: Stored) -> list[str]:
    (result, values), task = _result(summary), summary["task"]
    lines = [result["verdict"]] if result["verdict"] else []
    for name, bound in result["require"].items():
        low, high = result["intervals"][name] or (bound, bound)
        doubt = " The interval includes that bound, so other rows might decide otherwise." * (low < bound < high)
        doubt = (
            doubt if result["intervals"][name] else " There are too few rows for an interval, so this may be chance."
        )
        met = "met" if result["met"][name] else "missed"
        found = f"{metric_name(name, task)} is {number(values[name])}"
        lines.append(f"  {found}, and had to be {bound_text(name, bound)}: {met}.{doubt}")
    return lines


def independence(summary: Stored) -> list[str]:
    """Why the test result is not what it seems, if it is not."""
    test, refit = summary["test"], summary.get("refit_all")
    reopened = f"This is opening {test['opening']} of the test rows, no longer independent. Reason: {test['reason']}"
    lines = [reopened] * (test["opening"] > 1) + seen_warning(test["seen_test_rows"], summary["rows"]["test"])
    if refit:
        lines.append(
            f"The model that predicts was refitted on all {refit['rows']:,} rows after the test (final.refit_all). "
            "The test result is that of the model fitted on the development rows."
        )
    return lines
