"""The families side by side, and how each one's best trial learned."""

from collections.abc import Iterator

import numpy as np

from ...evaluate.diagnoses import overfitting
from ...evaluate.results import Results
from ...metric_names import sign
from ..terminal import judged_key, ranked_families
from ..text import Stored, metric_name
from .charts import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    ORANGE,
    Chart,
    Json,
    axes,
    dots,
    fit_axis,
    label,
    line,
    named,
    spaced,
    upright,
)

_MOST_FOLDS, _MOST_EPOCHS = 200, 400


def colour_of(results: Results, family: str) -> str:
    return COLOURS[list(results.settings.model).index(family) % len(COLOURS)]


def judged_name(results: Results) -> str:
    return metric_name(results.metric, results.summary["task"])


def _fold_scores(result: Stored, key: str) -> np.ndarray:
    return np.array(result["fold_losses" if key == "loss" else "fold_metrics"], float)


def _row(place: int, folds: np.ndarray, mean: float, spread: float | None, colour: str) -> list[Json]:
    shown = folds[spaced(len(folds), _MOST_FOLDS)]
    heights = place + 0.22 + np.linspace(-0.06, 0.06, len(shown))
    bar = {"error_x": {"array": [spread or 0], "color": INK, "thickness": 1.5, "width": 4}}
    return [
        dots(shown, heights, "a fold", colour, 8, opacity=0.75, hoverinfo="x+name"),
        dots([mean], [place - 0.1], "mean", INK, 10, "diamond", hoverinfo="x+name", **bar),
    ]


def _reach(pair: Stored) -> float:
    from scipy.special import stdtrit

    return float(pair["standard_error"] * stdtrit(max(1, pair["degrees_of_freedom"]), 0.975))


def side_by_side(results: Results) -> Iterator[Chart]:
    summary, key, name = results.summary, judged_key(results.summary), judged_name(results)
    best = {family: summary["families"][family] for family in ranked_families(summary) if family in summary["families"]}
    if not best:
        return
    data = [
        trace
        for place, (family, result) in enumerate(best.items())
        for trace in _row(
            place, _fold_scores(result, key), result[f"{key}_mean"], result[f"{key}_std"], colour_of(results, family)
        )
    ]
    drawn = "A dot for each fold; in black, mean ± standard deviation." if summary["folds"] > 1 else "On one split."
    better = "Lower" if sign(results.metric) > 0 else "Higher"
    yield Chart(
        "Each family's best trial",
        f"{drawn} {better} is better.",
        data,
        axes(name, "", yaxis=named(list(best), downwards=True), showlegend=False),
        height=110 + 56 * len(best),
    )
    pairs = summary.get("comparisons", [])
    if pairs := [pair for pair in pairs if pair["better"] == pairs[0]["better"]]:
        leader, data = pairs[0]["better"], []
        for place, pair in enumerate(pairs):
            gaps = sign(results.metric) * (_fold_scores(best[pair["worse"]], key) - _fold_scores(best[leader], key))
            data += _row(place, gaps, pair["difference"], _reach(pair), colour_of(results, pair["worse"]))
        yield Chart(
            f"How far each is behind {leader}",
            f"{leader} has the best corrected score. A dot for the difference on each fold; in black, the corrected "
            "difference with its 95% interval.",
            data,
            axes(
                f"difference in {name}",
                "",
                {"rangemode": "tozero"},
                named([pair["worse"] for pair in pairs], downwards=True),
                showlegend=False,
                shapes=[upright(0, INK, "solid")],
            ),
            height=110 + 56 * len(best),
        )


def _with_spread(curves: np.ndarray, name: str, colour: str, dash: str) -> list[Json]:
    shown = spaced(curves.shape[1], _MOST_EPOCHS)
    epochs, mean = shown + 1, curves.mean(axis=0)[shown]
    middle = line(epochs, mean, name, colour, dash=dash)
    if len(curves) == 1:
        return [middle]
    spread = curves.std(axis=0, ddof=1)[shown]
    outline = np.r_[epochs, epochs[::-1]], np.r_[mean + spread, np.maximum(mean - spread, curves.min())[::-1]]
    return [line(*outline, "", colour, 0, fill="toself", opacity=0.3, showlegend=False, hoverinfo="skip"), middle]


def _fit_loss_axis(train: np.ndarray, valid: np.ndarray) -> tuple[Json, str]:
    """Without the first epochs, whose losses would flatten the rest. Also returns a note if they are cut off."""
    lowest, start = valid.min(), min(int(valid.argmin()), max(1, len(valid) // 4))
    train = train[start:][np.isfinite(train[start:])]
    low, high = train.min(initial=lowest), max(valid[start:].max(), np.median(train) if len(train) else lowest)
    is_log = 0 < 5 * lowest < high
    low, high = max(low, lowest / 10) if is_log else low, high + 0.2 * (high - low)
    return fit_axis(low, high, is_log), " The first epochs are above the scale." * bool(low < high < valid[0])


def learning_curves(results: Results) -> Iterator[Chart]:
    summary = results.summary
    loss = metric_name("loss", summary["task"])
    for family in (name for name in ranked_families(summary) if name in summary["families"]):
        best = summary["families"][family]
        train, valid = (results.curves(best["trial"], column) for column in ("train_loss", "valid_loss"))
        title, epoch = f"{family}, trial {best['trial']}", best["best_epoch"]
        if best["epochs"] == 1:
            data = [
                trace
                for place, (folds, colour) in enumerate([(train[:, 0], GREY), (valid[:, 0], BLUE)])
                for trace in _row(place, folds, folds.mean(), folds.std(ddof=1) if len(folds) > 1 else None, colour)
            ]
            layout = axes(label(loss), "", yaxis=named(["training", "validation"], downwards=True), showlegend=False)
            yield Chart(title, "It is a single fit, so it has no curve. A dot for each fold.", data, layout)
            continue
        data = [*_with_spread(train, "training", GREY, "dash"), *_with_spread(valid, "validation", BLUE, "solid")]
        data.append(dots([epoch], [valid[:, epoch - 1].mean()], "best epoch", INK, 11, "diamond", showlegend=False))
        note, shapes = f"Best (◆) at epoch {epoch} of {best['epochs']}. It shows no clear overfitting.", []
        if found := overfitting(train.mean(axis=0), valid.mean(axis=0)):
            start, rise = found
            note = f"Best (◆) at epoch {epoch}. From epoch {start} on it overfits, by {rise:.0%}."
            text = {"text": "overfitting", "textposition": "top center", "font": {"color": ORANGE, "size": 12}}
            shade = {"type": "rect", "x1": best["epochs"], "fillcolor": "rgba(213,94,0,0.08)", "layer": "below"}
            shapes = [upright(start, ORANGE), upright(start) | shade | {"line": {"width": 0}, "label": text}]
        yaxis, off_scale_note = _fit_loss_axis(train.mean(axis=0), valid.mean(axis=0))
        yield Chart(title, note + off_scale_note, data, axes("epoch", loss, yaxis=yaxis, shapes=shapes))
