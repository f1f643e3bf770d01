"""The chosen model's predictions against the truth."""

from collections.abc import Iterator

import numpy as np

from ...evaluate.predicted import Predictions
from ...metrics import Scorer, decide
from ...records import Array
from ..text import number
from .charts import (
    BLUE,
    COLOURS,
    DASHES,
    INK,
    ORANGE,
    Chart,
    Json,
    axes,
    dots,
    guide,
    label,
    line,
    named,
    spaced,
    values,
)

_MOST_DOTS, _MOST_POINTS, _MOST_CLASSES, _MOST_NUMBERED = 2000, 300, 30, 12
_BINS = 10
_UNIT = {"range": [-0.02, 1.02]}


def charts_of(predictions: Predictions) -> list[Chart]:
    if not predictions.target.classes:
        return list(_of_values(predictions))
    return [_confusion(predictions), *_rankings(predictions), _calibration(predictions)]


def _of_values(predictions: Predictions) -> Iterator[Chart]:
    predicted, actual = predictions.outputs[:, 0], predictions.truth
    rows = np.random.default_rng(0).permutation(len(actual))[:_MOST_DOTS]
    sample = f" {len(rows):,} of {len(actual):,} predictions are drawn." * (len(rows) < len(actual))
    style: Json = {"opacity": 0.45 if len(rows) > 300 else 0.75, "showlegend": False, "hoverinfo": "x+y"}
    ends, errors = [predicted[rows].min(), predicted[rows].max()], actual - predicted
    data = [
        dots(predicted[rows], actual[rows], "", BLUE, 5, **style),
        guide(ends, ends) | {"line": {"color": INK, "width": 1}},
    ]
    yield Chart(
        "Predicted against actual", f"Perfect ones would lie on the line.{sample}", data, axes("predicted", "actual")
    )
    data = [dots(predicted[rows], errors[rows], "", BLUE, 5, **style), data[1] | {"y": [0, 0]}]
    yield Chart(
        "Residuals",
        "A bend or a funnel is something that the model misses.",
        data,
        axes("predicted", "actual - predicted"),
    )
    counts, edges = np.histogram(errors, min(40, max(5, len(errors) // 10)), weights=predictions.weights)
    bars = {"type": "bar", "x": values((edges[1:] + edges[:-1]) / 2), "y": values(counts), "marker": {"color": BLUE}}
    low, high = np.quantile(errors, [0.05, 0.95], weights=predictions.weights, method="inverted_cdf")
    note = f"Nine in ten lie between {number(float(low))} and {number(float(high))}."
    yield Chart("The residuals' spread", note, [bars], axes("actual - predicted", "predictions", bargap=0.05))


def _commonest(predictions: Predictions, most: int) -> Array:
    counts = np.bincount(predictions.truth[predictions.truth >= 0], minlength=len(predictions.target.classes))
    return np.sort(np.argsort(-counts, kind="stable")[:most])


def _compute_shades(shares: Array) -> Array:
    """From 0 to 1, with a step above 0 so that one error in a large class is still visible."""
    return np.where(shares > 0, 0.2 + 0.8 * np.sqrt(shares), 0)


def _confusion(predictions: Predictions) -> Chart:
    target, shown = predictions.target, _commonest(predictions, _MOST_CLASSES)
    place = np.full(len(target.classes) + 1, len(shown))  # the last is for a class that the model does not know
    place[shown] = np.arange(len(shown))
    actual, called = (
        place[predictions.truth],
        place[decide(predictions.outputs, target.positive, predictions.threshold)],
    )
    names = [target.classes[each] for each in shown] + ["(others)"] * int(len(shown) in np.r_[actual, called])
    size = len(names)
    counts = np.bincount(actual * size + called, predictions.weights, size * size).reshape(size, size)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    shades: Array = _compute_shades(shares) * np.where(np.eye(size), 1, -1)
    cells: Json = {"type": "heatmap", "z": list(map(values, shades)), "zmin": -1, "zmax": 1, "xgap": 2, "ygap": 2}
    cells |= {"colorscale": [[0, ORANGE], [0.5, "#f7f8fa"], [1, BLUE]], "showscale": False, "hoverinfo": "text"}
    cells["text"] = [[f"{each:,.0f}" if each.is_integer() else f"{each:,.1f}" for each in row] for row in counts]
    cells["hovertext"] = [
        [
            f"actual: {label(actual_name, 60)}<br>predicted: {label(predicted_name, 60)}<br>"
            f"{cells['text'][row][column]} ({shares[row, column]:.1%} of the row)"
            for column, predicted_name in enumerate(names)
        ]
        for row, actual_name in enumerate(names)
    ]
    cells |= (
        {"texttemplate": "%{text}", "textfont": {"size": 18 if size <= 4 else 11}} if size <= _MOST_NUMBERED else {}
    )
    at = "" if predictions.threshold is None else f" The threshold is {predictions.threshold:.3g}."
    unit = "Weighted numbers" if target.weight_column else "Numbers"
    note = f"{unit} of predictions: blue if right, orange if wrong, darker for a larger share of the row.{at}"
    layout = axes("predicted", "actual", named(names, most=12), named(names, downwards=True, most=12))
    return Chart("Confusion matrix", note, [cells], layout, max(300, 13 * size + 70))


def _thinned(points: Array) -> Array:
    return points[spaced(len(points), _MOST_POINTS)]


def _rankings(predictions: Predictions) -> Iterator[Chart]:
    from sklearn.metrics import precision_recall_curve, roc_curve

    target, weights, rocs, precisions = predictions.target, predictions.weights, [], []
    classes = _commonest(predictions, _MOST_CLASSES) if target.positive is None else [target.positive]
    for place, each in enumerate(classes):
        is_it, chances = predictions.truth == each, predictions.outputs[:, each]
        if is_it.all() or not is_it.any():
            continue
        style = label(target.classes[each]), COLOURS[place % len(COLOURS)], 2, DASHES[place % len(DASHES)]
        false_alarms, hits, _ = roc_curve(is_it, chances, sample_weight=weights)
        rocs.append(line(_thinned(false_alarms), _thinned(hits), *style))
        precision, recall, _ = precision_recall_curve(is_it, chances, sample_weight=weights, drop_intermediate=True)
        precisions.append(line(_thinned(recall), _thinned(precision), *style, shape="hv"))
        if target.positive is not None:
            precisions.append(guide([0, 1], [np.average(is_it, weights=weights)] * 2))
    if not rocs:
        return
    if target.positive is None:
        some = f"The {len(classes)} commonest classes" if len(classes) < len(target.classes) else "Each class"
        absent = f" {len(classes) - len(rocs)} of them cannot be drawn for lack of rows." * (len(rocs) < len(classes))
        notes = [f"{some} against the rest.{absent}"] * 2
    else:
        scorer = Scorer(predictions.outputs, predictions.truth, target.positive)
        notes = [
            f"For the class {target.classes[target.positive]}. The {name} is {scorer(metric, weights):.3f}; "
            "guessing gives the dashed line."
            for name, metric in [("area", "roc_auc"), ("average precision", "average_precision")]
        ]
    legend = target.positive is None
    height = 300 + 10 * len(rocs) * (len(rocs) > 3)  # room for the legend
    layout = axes("false positive rate", "true positive rate", _UNIT, _UNIT, showlegend=legend)
    yield Chart("ROC", notes[0], [guide([0, 1], [0, 1]), *rocs], layout, height)
    yield Chart(
        "Precision and recall",
        notes[1],
        precisions,
        axes("recall", "precision", _UNIT, _UNIT, showlegend=legend),
        height,
    )


def _calibration(predictions: Predictions) -> Chart:
    target, weights = predictions.target, predictions.weights
    about = predictions.outputs.argmax(axis=1) if target.positive is None else np.full(len(weights), target.positive)
    chances = predictions.outputs[np.arange(len(about)), about]
    bins = np.unique(np.minimum((chances * _BINS).astype(int), _BINS - 1), return_inverse=True)[1]
    said, seen = (
        np.bincount(bins, weights * each) / np.bincount(bins, weights) for each in (chances, predictions.truth == about)
    )
    rows = np.bincount(bins)
    points = dots(said, seen, "", BLUE, text=[f"{each:,} predictions" for each in rows], hoverinfo="x+y+text")
    points["marker"]["size"] = values(6 + 14 * np.sqrt(rows / rows.max()))
    subject = "the likeliest class" if target.positive is None else f"the class {target.classes[target.positive]}"
    note = f"For {subject}. Honest probabilities lie on the dashed line; a larger dot has more rows."
    layout = axes("predicted probability", "how often it was so", _UNIT, {"range": [-0.07, 1.07]}, showlegend=False)
    return Chart("Calibration", note, [guide([0, 1], [0, 1]), points], layout)
