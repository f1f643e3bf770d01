"""A dataset is checked, and its labels follow its items."""

import numpy as np
import pytest
import torch

from support.tables import rows, summary
from sweeps.config.compose import compose
from sweeps.errors import InputError
from sweeps.prepare.dataset import Divided, prepare
from sweeps.prepare.items import LABEL, DatasetItems, list_items
from sweeps.prepare.ledger import History
from sweeps.prepare.source import read_source

MODULE = "support.datasets"


def open_items(fault=None, augment=None, **collate):
    dataset = {"_target_": f"{MODULE}.Walks", "fault": fault}
    recipe = {"dataset": dataset, "collate": {"_target_": f"{MODULE}.pad", **collate}, "augment": augment}
    table = list_items(dataset, None)
    items = DatasetItems(recipe, table)
    items.validate(table[LABEL])
    return items


@pytest.mark.parametrize(
    ("fault", "collate", "expected"),
    [
        ("noise_in_one_class", {}, "data.augment"),
        ("normalizes_in_place", {}, "each time it is read"),
        ("unseeded", {}, "each time it is read or made"),
        ("stale_labels", {}, "lists the label 2 .* has 1"),
        ("shuffled_names", {}, "lists the label"),
        ("unlabelled", {}, "label -1"),
        ("bare_items", {"sorts": True}, "reorders its items"),
        (None, {"sorts": True, "converts_labels": True}, "reorders its items"),
        (None, {"merges_labels": True}, "turns the label 1 into 0"),
        (None, {"noise": 1}, "another batch each time"),
        (None, {"drops": True}, "12 labels for 13 items"),
    ],
)
def test_a_fault_is_named(fault, collate, expected):
    with pytest.raises(InputError, match=expected):
        open_items(fault, **collate)


@pytest.mark.parametrize(
    ("fault", "collate"), [("named_labels", {}), ("bare_items", {}), (None, {"converts_labels": True})]
)
def test_a_harmless_variant_gives_the_plain_datasets_batch(fault, collate):
    (pair,), order = open_items(fault, **collate).collate_batch(np.arange(9), None)
    assert order is None
    assert torch.equal(pair[0], open_items().batch(np.arange(9), None)[0][0])


@pytest.mark.parametrize(("overrides", "positive"), [([], 1), (["data.positive=low"], 0)])
def test_class_numbers_are_the_datasets_own_indices(overrides, positive):
    data = f"data.dataset={{_target_:{MODULE}.Walks,fault:unsorted_classes}}", f"data.collate={MODULE}.pad"
    settings = compose([*data, "model=cnn", *overrides]).settings
    source = read_source(settings.data)
    development = prepare(Divided(source, History.blank(60), settings), settings).development
    assert (development.target.classes, development.target.positive) == (("low", "high"), positive)
    assert development.truth.targets.tolist() == (development.rows % 3 == 2).tolist()


def test_an_augmentation_that_works_in_place_leaves_the_stored_items_alone():
    items = open_items(augment={"_target_": f"{MODULE}.negate_in_place"})
    before, augmented, after = (items.batch(np.arange(9), seed)[0][0] for seed in (None, 1, None))
    assert torch.equal(augmented, -before)
    assert torch.equal(after, before)


@pytest.mark.parametrize(
    ("module", "collate", "is_batched"),
    [
        ("MeanOfPair", f"{{_target_:{MODULE}.pad,sorts:true}}", True),
        ("PackedReader", f"{MODULE}.pack", False),
        ("TokenConvolution", f"{MODULE}.tokenize", True),
    ],
)
def test_labels_follow_their_items_in_training_validation_and_the_test(sweeps, tmp_path, module, collate, is_batched):
    data = f"data.dataset={MODULE}.Walks", f"data.collate={collate}", "cv.folds=2", "asha.max_epochs=6"
    model = "~model", f"model.own._target_={MODULE}.{module}", "model.own.space={lr:0.2,batch_size:8}"
    sweeps("run", *data, *model, "--final", "--out", "run")
    result = summary(tmp_path / "run")
    assert (result["test"]["metrics"]["accuracy"], "batched" in result["training_paths"]["own"]) == (1, is_batched)
    assert all((row["proba_1"] > 0.5) == (row["row"] % 3 == 2) for row in rows(tmp_path / "run", "out_of_fold/0"))


def test_datasets_with_the_same_names_are_told_apart_and_a_copy_is_not(sweeps, tmp_path):
    def run_final(name, images, status=0):
        (tmp_path / name).mkdir(exist_ok=True)
        for index, image in enumerate(images):
            np.save(tmp_path / name / f"{index}.npy", image)
        data = f"data.dataset={MODULE}.Files", f"data.path={name}", "cv=holdout", "asha.max_epochs=1"
        return sweeps("run", *data, "~model", "model.own._target_=torch.nn.Linear", "--final", status=status)

    first, second = np.random.default_rng(0).normal(size=(2, 80, 16)) + 3 * (np.arange(80) % 2)[:, None]
    assert "opening 1" in run_final("first", first).out
    assert "opening 1" in run_final("second", second).out
    resized = 10 * second.reshape(80, 8, 2).mean(2) + 5
    for name, images in [("first", second**3), ("moved", second), ("resized", resized)]:
        assert "already opened" in run_final(name, images, status=4).err
