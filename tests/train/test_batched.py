import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from support.tables import random_folds
from sweeps.family import Context
from sweeps.train import schedule
from sweeps.train.inputs import Inputs, Layout
from sweeps.train.layers import MemberDropout
from sweeps_models.mlp import MLP, MLPHyperparameters

SEED, CPU = 7, torch.device("cpu")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]


class WithBatchNorm(MLP):
    def build(self, params, schema):
        hidden = nn.Linear(schema.one_hot_width, params.width, bias=False)
        return nn.Sequential(hidden, nn.BatchNorm1d(params.width), nn.Tanh(), nn.Linear(params.width, schema.outputs))


def trials(optimizer="adamw", dropout=(0, 0, 0), **shared):
    shared = {
        "width": 16,
        "batch_size": 17,
        "optimizer": optimizer,
        "schedule": "constant",
        "bins": 0,
        "hedge": False,
    } | shared
    settings = zip([1e-3, 1e-2, 3e-2], [0, 1e-2, 0.2], [0, 0.5, 0.9], dropout, strict=True)
    return [MLPHyperparameters(lr=a, weight_decay=b, momentum=c, dropout=d, **shared) for a, b, c, d in settings]


def start(family, members, folds, numbers, epoch=0, states=None, **context):
    return family.start(
        members, [folds[n].visible for n in numbers], Context(folds.schema, SEED, **context), epoch, states
    )


def ordinary_loop(family, params, fold, schema, epochs):
    torch.manual_seed(schedule.init_seed(SEED, fold.number))
    net = family.build(params, schema)
    if params.optimizer == "adamw":
        optimiser = torch.optim.AdamW(net.parameters(), params.lr, weight_decay=params.weight_decay)
    else:
        optimiser = torch.optim.SGD(net.parameters(), params.lr, params.momentum, weight_decay=params.weight_decay)
    x, valid = (Inputs(side, Layout(schema), CPU).take(torch.arange(len(side))) for side in (fold.train, fold.valid))
    y, losses = torch.tensor(fold.targets), []
    for epoch in range(1, epochs + 1):
        order, total = schedule.row_order(SEED, fold.number, epoch, len(x)), 0
        for first, last in schedule.batch_bounds(len(x), params.batch_size):
            rows = order[first:last]
            out = net(x[rows])
            loss = (
                nn.functional.cross_entropy(out, y[rows], reduction="none")
                if schema.classes
                else (out[:, 0] - y[rows]).square()
            )
            loss = (loss if fold.weights is None else loss * torch.tensor(fold.weights[rows])).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.item() * len(rows)
        losses.append(total / len(x))
    out = net.eval()(valid).detach()
    return losses, (out.softmax(1) if schema.classes else out).numpy(), net.state_dict()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", [MLP(), WithBatchNorm()], ids=["mlp", "batch_norm"])
@pytest.mark.parametrize(("optimizer", "classes", "batch_size"), [("adamw", 0, 17), ("adamw", 3, 16), ("sgd", 2, 23)])
def test_a_pack_trains_like_ordinary_loops_also_across_a_pause(device, family, optimizer, classes, batch_size):
    row_weights = np.random.default_rng(0).uniform(0.1, 5, 103) if classes == 3 else None
    folds, members = random_folds(classes, weights=row_weights), trials(optimizer, batch_size=batch_size)
    learner = start(family, members, folds, range(3), device=device)
    losses = [learner.advance() for _ in range(2)]
    states = [[learner.state(trial, fold) for fold in range(3)] for trial in range(3)]
    learner = start(family, members, folds, range(3), 2, states, device=device)
    losses += [learner.advance() for _ in range(2)]
    predictions = learner.predict()

    for trial, fold in np.ndindex(3, 3):
        expected, outputs, weights = ordinary_loop(family, members[trial], folds[fold].visible, folds.schema, 4)
        np.testing.assert_allclose([epoch[trial, fold] for epoch in losses], expected, rtol=1e-3)
        np.testing.assert_allclose(predictions[fold][trial], outputs, atol=1e-3)
        model = learner.model(trial, fold)
        assert model.keys() == weights.keys()
        for name, value in weights.items():
            np.testing.assert_allclose(model[name], value, atol=1e-3)
        saved = family.predict(members[trial], folds.schema, model, folds[fold].visible.valid)
        np.testing.assert_allclose(saved, outputs, atol=1e-3)


@pytest.mark.parametrize(("family", "classes"), [(MLP(), 0), (MLP(), 2), (MLP(), 10), (WithBatchNorm(), 2)])
@pytest.mark.parametrize(("width", "batch_size", "rows"), [(16, 17, 103), (128, 256, 1003), (50, 64, 460)])
def test_a_curve_is_the_same_to_the_last_bit_in_any_pack(family, classes, width, batch_size, rows):
    folds = random_folds(classes, rows)
    members = trials(dropout=(0, 0.1, 0.5), width=width, batch_size=batch_size)

    def train(some, numbers, threads=1):
        learner = start(family, [members[trial] for trial in some], folds, numbers, threads=threads, deterministic=True)
        losses = np.stack([learner.advance() for _ in range(3)], axis=-1)
        outputs = learner.predict()
        return {
            (trial, fold): (losses[row, column].tolist(), outputs[column][row].tolist())
            for row, trial in enumerate(some)
            for column, fold in enumerate(numbers)
        }

    together = train([0, 1, 2], [0, 1, 2])
    for some, numbers in [([1], [2]), ([0], [0]), ([2, 0], [1, 0]), ([2], [0, 1, 2])]:
        for member, curve in [*train(some, numbers).items(), *train(some, numbers, threads=2).items()]:
            assert curve == together[member]


def test_dropout_drops_at_each_members_own_rate_and_keeps_the_mean():
    for rate in (0, 0.25, 0.8):
        torch.manual_seed(0)
        out = MemberDropout(rate)(torch.ones(400, 400))
        assert (out == 0).float().mean().item() == pytest.approx(rate, abs=0.01)
        assert out.mean().item() == pytest.approx(1, abs=0.02)
    folds = random_folds()
    same_but_dropout = [MLPHyperparameters(dropout=rate, batch_size=16) for rate in (0, 0.9)]
    none, heavy = start(MLP(), same_but_dropout, folds, [0]).advance()[:, 0]
    assert heavy > none


@given(st.lists(st.integers(1, 300), min_size=1, max_size=6), st.integers(1, 70))
def test_folds_of_unequal_size_lose_no_row_and_get_no_padding(sizes, batch_size):
    seen = [[] for _ in sizes]
    for step in schedule.shared_steps(sizes, batch_size):
        for fold in range(step.first_fold, step.end_fold):
            seen[fold] += range(step.start, step.stop)
    assert seen == [list(range(size)) for size in sizes]


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_every_tensor_stays_on_the_chosen_device(optimizer):
    """Meta tensors hold no values, so an epoch that waited for one would raise too."""
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves

    mixed = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor) and leaf.dim()]
            if len({tensor.device for tensor in tensors}) > 1:
                mixed.append(function)
            return function(*args, **(kwargs or {}))

    folds = random_folds(classes=3)
    learner = start(MLP(), trials(optimizer, dropout=(0, 0.1, 0.5)), folds, range(3), device="meta")
    with Watch():
        results = [learner.train_epoch(), learner.validation_outputs()]
    assert [result.device.type for result in results] == ["meta", "meta"]
    assert mixed == []


@pytest.mark.parametrize("device", DEVICES)
def test_bf16_rounds_differently_but_learns_the_same(device):
    folds, last = random_folds(classes=2), {}
    for precision in ("fp32", "bf16"):
        learner = start(MLP(), trials(dropout=(0, 0.1, 0.2)), folds, range(3), device=device, precision=precision)
        last[precision] = [learner.advance() for _ in range(5)][-1]
    assert not np.array_equal(last["bf16"], last["fp32"])
    np.testing.assert_allclose(last["bf16"], last["fp32"], atol=0.05)


@pytest.mark.parametrize("device", DEVICES)
def test_larger_networks_and_smaller_shares_of_a_gpu_get_smaller_packs(device):
    def capacity(width, share=1.0):
        return MLP().capacity(MLPHyperparameters(width=width), Context(random_folds().schema, 0, device, share))

    assert capacity(32) > capacity(512) > capacity(4096) >= 1
    assert capacity(512, 0.5) == capacity(512) // (2 if device == "cuda" else 1)
