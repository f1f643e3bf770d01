"""What the search did: who was stopped where, how soon it found what it found, and what mattered."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...config.nested import flatten
from ...evaluate.importance import importance, is_number, searched_values
from ...evaluate.results import Results
from ...metric_names import sign
from ...records import Array, Placement
from ..terminal import judged_key
from ..text import Stored, count, duration, first_folds
from .charts import (
    DASHES,
    GREY,
    INK,
    Chart,
    Json,
    axes,
    dots,
    fit_axis,
    label,
    line,
    logarithmic,
    named,
    spaced,
    upright,
    values,
)
from .families import colour_of, judged_name

_MOST_CURVES, _MOST_EPOCHS, _MOST_DOTS, _MOST_PARAMETERS = 150, 60, 800, 16
_MOST_RUNGS = 12


@dataclass(frozen=True)
class FamilyCharts:
    name: str
    overview: list[Chart]
    parameters: list[Chart]


def pruning_saved(results: Results) -> str:
    """A pruned trial is taken to need as many epochs as its family's complete ones did, at their family's pace."""
    saved = seconds = spent = 0.0
    for family, trials in results.by_family.items():
        complete = [row["epochs"] for row in trials if row["status"] == "complete"]
        cost = results.summary["costs"][family]["seconds"]
        spent += cost
        if complete:
            usual = sum(complete) / len(complete)
            trained = {row["trial"]: row["epochs"] * row["folds"] / results.summary["folds"] for row in trials}
            epochs = sum(max(0, usual - trained[row["trial"]]) for row in trials if row["status"] == "pruned")
            saved, seconds = saved + epochs, seconds + epochs * cost / sum(trained.values())
    pruned = sum(row["status"] == "pruned" for row in results.trials.values())
    if not pruned:
        return "No trial was pruned."
    return (
        f"Pruning stopped {count(pruned, 'trial')} of {len(results.trials):,}. Had they run as long as the complete "
        f"ones, the workers would have needed about {saved:,.0f} more epochs of all folds and {duration(seconds)} "
        f"more, beside the {duration(spent)} that they spent together: a saving of "
        f"{seconds / (seconds + spent or 1):.0%}."
    )


def _seconds_until_ended(placements: Sequence[Placement]) -> dict[int, float]:
    """For each trial. Time in which no pack ran, as before a resume, does not count."""
    ended, idle, busy_until = dict[int, float](), 0.0, 0.0
    for each in sorted(placements, key=lambda each: each.began):
        idle, busy_until = idle + max(0.0, each.began - busy_until), max(busy_until, each.ended)
        ended |= {trial: max(ended.get(trial, 0), each.ended - idle) for trial in each.trials}
    return ended


def best_over_time(results: Results, placements: Sequence[Placement]) -> Iterator[Chart]:
    ended, key, signed, data = _seconds_until_ended(placements), judged_key(results.summary), sign(results.metric), []
    for place, (family, trials) in enumerate(results.by_family.items()):
        done = [row for row in trials if row["status"] == "complete" and row["trial"] in ended]
        if done:
            times, scores = np.array(sorted((ended[row["trial"]], signed * row[f"{key}_mean"]) for row in done)).T
            best = np.minimum.accumulate(scores)
            steps = np.flatnonzero(np.diff(best, prepend=np.inf))
            x, y = np.r_[times[steps], max(ended.values())], signed * np.r_[best[steps], best[-1]]
            trace = line(x, y, label(family), colour_of(results, family), dash=DASHES[place % len(DASHES)], shape="hv")
            data.append(trace | {"mode": "lines+markers", "marker": {"size": [6] * len(steps) + [0]}})
    if data:
        layout = axes("seconds on the clock", judged_name(results), {"rangemode": "tozero"}, showlegend=True)
        yield Chart("The best so far", "Of each family's complete trials.", data, layout)


def _curves(results: Results, family: str, scored: Sequence[Stored]) -> Iterator[Chart]:
    rungs, best = results.rungs(family), results.summary["families"].get(family, {}).get("trial")
    if rungs == [1] or not scored:
        return
    colour, data, settled_scores, shown = colour_of(results, family), [], list[float](), 0
    kinds = [
        ("stopped early", [row for row in scored if row["status"] != "complete"], GREY, 1, 0.45),
        ("complete", [row for row in scored if row["status"] == "complete" and row["trial"] != best], colour, 1.2, 0.8),
        ("best", [row for row in scored if row["trial"] == best], INK, 2.5, 1),
    ]
    for name, rows, tint, width, opacity in kinds:
        x, y, ends = list[float](), list[float](), list[int]()
        for row in (rows[place] for place in spaced(len(rows), _MOST_CURVES)):
            means = results.judged_curve(row["trial"])
            epochs = np.unique(np.geomspace(1, len(means), _MOST_EPOCHS).round().astype(int))
            x, y, shown = [*x, *epochs, np.nan], [*y, *means[epochs - 1], np.nan], shown + 1
            ends.append(len(x) - 2)
            settled_scores += [means[-1], means[row["best_epoch"] - 1]]  # the first epochs would flatten the rest
        if rows:
            tips = dots(np.array(x)[ends], np.array(y)[ends], "", tint, 4, showlegend=False, hoverinfo="skip")
            data += [line(x, y, name, tint, width, opacity=opacity, hoverinfo="x+y"), tips]
    last = max(row["epochs"] for row in scored)
    rungs = [rung for rung in rungs if rung <= last][:_MOST_RUNGS]
    sample = f" {shown:,} of the {len(scored):,} trials are drawn." * (shown < len(scored))
    ticks = {
        "type": "log",
        "tickvals": sorted({1, *rungs, *(each for each in (10, 100) if 2 * each < min(rungs, default=last))}),
        "showgrid": False,
    }
    layout = axes(
        "epoch",
        judged_name(results),
        ticks,
        _without_outliers(np.array(settled_scores)),
        shapes=list(map(upright, rungs)),
    )
    over = (
        f"On {screened}, which all trials have"
        if (screened := _screened_on(results, family))
        else "The mean over the folds"
    )
    yield Chart("The trials' curves", f"{over}. Dotted lines are ASHA's rungs.{sample}", data, layout)


def _screened_on(results: Results, family: str) -> str:
    folds = results.shared_folds[family]
    return first_folds(folds) if folds < results.summary["folds"] else ""


def _without_outliers(scores: np.ndarray) -> Json:
    """A few trials that all but diverged would flatten the rest."""
    finite = scores[np.isfinite(scores)]
    if not len(finite):
        return {}
    low, high = finite.min(), finite.max()
    high = min(high, 10 * np.quantile(finite, 0.9)) if low > 0 else high
    return fit_axis(low, high, is_log=0 < 5 * low < high)


def _against(results: Results, family: str, name: str, shown: list[Stored], own: list[object], scores: Array) -> Chart:
    xaxis, screened = Json(), _screened_on(results, family)
    if all(map(is_number, own)) and (len(set(own)) > 5 or any(len(str(value)) > 6 for value in own)):
        x = np.array(own, float)
        is_log = "log" in str(flatten(results.settings.model[family].space).get(name)) and x.min() > 0
        xaxis = logarithmic(x.min(), x.max()) if is_log else {}
    else:
        texts = [value if isinstance(value, str) else json.dumps(value) for value in own]
        order = sorted(
            zip(own, texts, strict=True), key=lambda pair: (0, pair[0]) if is_number(pair[0]) else (1, pair[1])
        )
        levels = {text: place for place, text in enumerate(dict.fromkeys(text for _, text in order))}
        x = np.array([levels[text] for text in texts]) + np.random.default_rng(0).uniform(-0.18, 0.18, len(texts))
        xaxis = named(list(levels), most=12) if len(levels) <= 12 else {"showticklabels": False}
    complete, data = np.array([row["status"] == "complete" for row in shown]), []
    kinds = [
        (~complete, "stopped early", GREY, 6, "circle-open"),
        (complete, "complete", colour_of(results, family), 8, "circle"),
    ]
    for rows, kind, colour, size, symbol in kinds:
        numbers = [f"trial {shown[place]['trial']}" for place in np.flatnonzero(rows)]
        data.append(dots(x[rows], scores[rows], kind, colour, size, symbol, text=numbers, hoverinfo="y+text+name"))
    return Chart(
        name,
        screened and f"On {screened}.",
        data,
        axes("", judged_name(results), xaxis, _without_outliers(scores), showlegend=False),
        210,
    )


def of_family(results: Results, family: str) -> FamilyCharts:
    trials = results.by_family[family]
    scored = [row for row in trials if row["best_epoch"]]
    ended = [row for row in trials if row["status"] in ("complete", "pruned", "diverged")]
    scores = [results.score_at(row["trial"]) if row["best_epoch"] else np.inf for row in ended]
    shares, overview = importance(ended, np.array(scores)) if ended else {}, list(_curves(results, family, scored))
    if shares := dict(list(shares.items())[:_MOST_PARAMETERS]):
        bars: Json = {
            "type": "bar",
            "orientation": "h",
            "x": values(list(shares.values())),
            "y": list(range(len(shares))),
        }
        bars |= {"marker": {"color": colour_of(results, family)}, "width": 0.6, "hoverinfo": "x"}
        layout = axes(
            "share explained", "", {"tickformat": ".0%", "range": [0, 1]}, named(list(shares), downwards=True)
        )
        note = "How much of the trials' ranking each explains by itself. A trial that got further ranks higher."
        overview.append(Chart("What mattered", note, [bars], layout, max(300, 24 * len(shares))))
    by_status = ([row for row in scored if (row["status"] == "complete") == wanted] for wanted in (False, True))
    shown = [rows[place] for rows in by_status for place in spaced(len(rows), _MOST_DOTS // 2)]
    searched = searched_values(shown)
    names = sorted(searched, key=lambda name: -shares.get(name, 0))[:_MOST_PARAMETERS]
    heights = sign(results.metric) * np.array([results.score_at(row["trial"]) for row in shown])
    return FamilyCharts(
        family, overview, [_against(results, family, name, shown, searched[name], heights) for name in names]
    )
