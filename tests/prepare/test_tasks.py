"""The task that a target of whole numbers sets."""

import numpy as np
import pyarrow as pa
import pytest

from sweeps.errors import InputError
from sweeps.prepare.items import ID, LABEL, PLACE
from sweeps.prepare.target import infer_target


def infer_task(values, name="y", task=None, **other_columns):
    try:
        return infer_target(pa.table({name: values} | other_columns), np.arange(len(values)), name, task, None).task
    except InputError as error:
        if "data.task=classification or data.task=regression" not in str(error):
            raise
        return "question"


@pytest.mark.parametrize(
    ("histogram", "expected"),
    [
        ({1: 60, 2: 50, 3: 70, 4: 40, 5: 55, 7: 65}, "multiclass"),
        ({1: 70, 2: 76, 3: 17, 5: 13, 6: 9, 7: 29}, "multiclass"),
        ({-1: 20, 0: 400, 1: 25}, "multiclass"),
        (dict.fromkeys(range(10), 40), "multiclass"),
        ({"02": 30, "05": 30, "09": 30}, "multiclass"),
        ({3: 16, 4: 130, 5: 1166, 6: 1758, 7: 704, 8: 140, 9: 4}, "regression"),
        ({0: 12, 1: 1, 6: 3, 7: 8, 8: 28, 9: 28, 10: 78, 11: 83, 12: 58, 13: 66, 14: 50, 15: 39, 19: 2}, "regression"),
        (dict.fromkeys(range(18, 46), 20), "regression"),
        (dict.fromkeys(range(1, 31), 20), "question"),
        (dict.fromkeys(range(40), 10), "question"),
        ({10: 50, 20: 50, 30: 50}, "question"),
        (dict.fromkeys([3, 4, 5, 6], 9), "question"),
        ({0: 500, 1: 200, 2: 60, 3: 20, 4: 5}, "question"),
    ],
)
def test_task_follows_from_the_histogram(histogram, expected):
    assert infer_task(np.repeat(list(histogram), list(histogram.values()))) == expected


@pytest.mark.parametrize("seed", range(5))
def test_counts_are_regression_and_few_coded_classes_are_never_regression(seed):
    rng = np.random.default_rng(seed)
    for counts in (rng.poisson(4, 500), 1 + rng.poisson(12, 500), rng.geometric(0.15, 500).clip(1, 30)):
        assert infer_task(counts) == "regression"
    assert infer_task(rng.choice([1, 2, 3, 4, 5, 7], 500)) == "multiclass"


@pytest.mark.parametrize(
    ("name", "task", "expected"),
    [
        ("visit_count", None, "regression"),
        ("numRooms", None, "regression"),
        ("Cover_Type", None, "multiclass"),
        ("country", None, "question"),
        ("visit_count", "classification", "multiclass"),
        ("class", "regression", "regression"),
    ],
)
def test_setting_or_column_name_decides_an_ambiguous_target(name, task, expected):
    assert infer_task(np.arange(600) % 30 + 1, name, task) == expected


def test_integer_labels_of_a_dataset_are_classes():
    labels = np.random.default_rng(0).binomial(12, 0.5, 500)
    item_columns = dict.fromkeys([ID, *PLACE], np.arange(500))
    assert infer_task(labels, LABEL) == "regression"
    assert infer_task(labels, LABEL, **item_columns) == "multiclass"
    assert infer_task(labels.astype(str), LABEL, **item_columns) == "multiclass"
    assert infer_task(labels + 0.5, LABEL, **item_columns) == "regression"
