"""What asha.folds=auto means for a run: whether one fold is enough to tell its trials apart."""

import numpy as np

from ..config.settings import Settings
from .development import Development

_LEAST_ROWS, _LEAST_FOLDS, _LEAST_TRIALS = 500, 3, 20


def with_screening_decided(settings: Settings, development: Development) -> Settings:
    """Where it is left as auto, every trial gets all folds."""
    splits, classes = development.splits, len(development.target.classes)
    # Folds of groups or of times differ too much for one to stand for the rest.
    are_alike = settings.data.group is None and settings.data.time is None
    pays = len(splits) >= _LEAST_FOLDS and settings.search.most_trials >= _LEAST_TRIALS
    if settings.asha.folds != "auto" or not are_alike or not pays:
        return settings
    targets = development.truth.targets[splits[0][1]]
    # A rare class makes a fold as noisy as a small one.
    rows = classes * np.bincount(targets, minlength=classes).min() if classes else len(targets)
    return settings.changed("asha", folds=1) if rows >= _LEAST_ROWS else settings
