"""The metrics by name. This imports nothing, so that help and errors are quick."""

REGRESSION = ("rmse", "mae", "r2")
RANKING = ("roc_auc", "average_precision")
CLASSIFICATION = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", *RANKING)
NAMES = ("loss", *REGRESSION, *CLASSIFICATION)
# These are a mean over the rows, so a single row has one.
ROW_MEANS = ("loss", "mae", "accuracy")
# A decision threshold can be tuned for these. Precision or recall alone would push it to an end.
BY_THRESHOLD = ("f1", "accuracy", "balanced_accuracy")


def sign(metric: str) -> int:
    """What the metric is multiplied by so that lower is better."""
    return 1 if metric in ("loss", "rmse", "mae") else -1


def stored_as(metric: str) -> str:
    """How select.metric's keys in a result begin."""
    return "loss" if metric == "loss" else "metric"


def names_for(classes: int) -> tuple[str, ...]:
    return ("loss", *(CLASSIFICATION if classes else REGRESSION))
