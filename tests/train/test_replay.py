import weakref

import numpy as np
import pytest
import torch
from torch import nn

from sweeps.family import Context, Features, Fold, Schema
from sweeps.train.replay import Replay, is_replayable
from sweeps_models.cnn import CNN
from sweeps_models.mlp import MLP
from sweeps_models.resnet import ResNet
from sweeps_models.tabm import TabM

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
TABLE, IMAGES = Schema(5, (3, 40), 3), Schema(64, (), 0, (8, 8))
FAMILIES = pytest.mark.parametrize(
    ("family", "schema"),
    [(MLP(), TABLE), (ResNet(), TABLE), (TabM(), TABLE), (CNN(), IMAGES)],
    ids=["mlp", "resnet", "tabm", "cnn"],
)


class Counting(nn.Linear):
    calls = 0

    def forward(self, x):
        Counting.calls += self.training
        return super().forward(x)


def fold(schema, number, rows):
    rng = np.random.default_rng(number)
    codes = rng.integers(0, schema.levels, (rows, len(schema.levels)), np.int32)
    features = Features(rng.normal(size=(rows, schema.numbers)).astype(np.float32), codes)
    targets = codes[:, 0].astype(np.int64) if schema.classes else features.numbers.mean(1)
    return Fold(number, features, targets, features.take(slice(50)), rng.uniform(0.5, 2, rows).astype(np.float32))


def started(family, schema, device, precision="fp32"):
    trials = [family.hyperparameters(lr=lr, dropout=rate, batch_size=16) for lr, rate in [(1e-3, 0.1), (3e-3, 0.4)]]
    folds = [fold(schema, number, rows) for number, rows in enumerate([100, 115, 99])]
    return family.start(trials, folds, Context(schema, device=device, precision=precision), 0, None)


@DEVICES
@FAMILIES
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_replayed_steps_give_what_plain_ones_do(family, schema, device, precision, monkeypatch):
    def trained():
        learner = started(family, schema, device, precision)
        return learner, [np.r_[learner.advance().ravel(), np.ravel(learner.predict())] for _ in range(8)]

    learner, replayed = trained()
    assert {key[0] for key, replay in learner._replays.items() if replay.recording} == {"_train", "_validate"}
    monkeypatch.setattr("sweeps.train.batched._REPLAYED_SHARE", {})
    learner, plain = trained()
    assert not learner._replays
    np.testing.assert_allclose(
        replayed, plain, rtol=0, atol=0 if device == "cpu" else 1e-3 if precision == "fp32" else 3e-2
    )


LAYERS = {
    "norms": lambda: [nn.BatchNorm1d(8), nn.GroupNorm(2, 8), nn.InstanceNorm1d(8, affine=True), nn.RMSNorm(8)],
    "activations": lambda: [nn.PReLU(), nn.SiLU(True), nn.Softmax(1), nn.Mish(), nn.Conv1d(8, 16, 1), nn.GLU(1)],
    "noise": lambda: [nn.Linear(8, 8), nn.AlphaDropout(0.2), nn.Dropout1d(0.2), *[nn.Dropout(0.3)] * 2],
    "pooling": lambda: [nn.Conv1d(8, 8, 3, padding=1), nn.MaxPool1d(2), nn.Upsample(size=16), nn.AvgPool1d(2)],
    "attention": lambda: [nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)],
    "parametrised": lambda: [nn.utils.parametrizations.spectral_norm(nn.Linear(8, 8))],
}


@DEVICES
@pytest.mark.parametrize("layers", LAYERS)
def test_torchs_own_layers_train_the_same_with_replays(layers, device, monkeypatch):
    class Own(MLP):
        def build(self, params, schema):
            return nn.Sequential(nn.Unflatten(1, (8, 8)), *LAYERS[layers](), nn.Flatten(), nn.Linear(64, 1))

    def trained():
        learner = started(Own(), IMAGES, device)
        return [np.r_[learner.advance().ravel(), np.ravel(learner.predict())] for _ in range(3)]

    replayed = trained()
    monkeypatch.setattr("sweeps.train.batched._REPLAYED_SHARE", {})
    np.testing.assert_allclose(replayed, trained(), rtol=0, atol=0 if device == "cpu" else 1e-3, equal_nan=False)


@DEVICES
def test_a_replay_that_differs_from_the_plain_step_is_dropped(device, monkeypatch):
    class Drifting(nn.Linear):
        """Its claim is false: a replay would keep the recorded value of `scale`."""

        replayable = True

        def forward(self, x):
            scale = 1 + torch.initial_seed() % 7 if device == "cpu" else 1 + torch.cuda.initial_seed() % 7
            return super().forward(x) * scale if self.training else super().forward(x)

    class DriftingFamily(MLP):
        def build(self, params, schema):
            return Drifting(schema.numbers, 1)

    def train():
        learner = started(DriftingFamily(), IMAGES, device)
        return learner, [learner.advance() for _ in range(3)]

    learner, losses = train()
    most_called = max(learner._replays.values(), key=lambda replay: replay._call_count)
    assert (most_called._call_count > 10, most_called.recording) == (True, None)
    monkeypatch.setattr("sweeps.train.batched._REPLAYED_SHARE", {})
    np.testing.assert_allclose(losses, train()[1], rtol=0 if device == "cpu" else 1e-4)


@needs_cuda
def test_a_failed_capture_falls_back_and_later_captures_work():
    total = torch.zeros(4, device="cuda")

    def add_with_synchronization(x):
        return total.add_(x * x.sum().item() + 0 * torch.rand_like(x))

    def add(x):
        return total.add_(x + 0 * torch.rand_like(x))

    for function, is_recorded, increment in [(add_with_synchronization, False, 4), (add, True, 1)]:
        total.zero_()
        replay = Replay(total.device, [total])
        for _ in range(10):
            replay(function, torch.ones(4, device="cuda"))
        assert (replay.recording is not None, total.tolist()) == (is_recorded, [10 * increment] * 4)


def test_a_learner_is_freed_without_the_garbage_collector():
    learner = started(MLP(), TABLE, "cpu")
    learner.advance()
    weights = weakref.ref(learner._stack.weights)
    del learner
    assert weights() is None


@needs_cuda
def test_packs_leave_no_memory_behind():
    reserved = []
    for _ in range(20):
        learner = started(MLP(), TABLE, "cuda")
        for _ in range(7):
            learner.advance()
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] == reserved[9]


@DEVICES
def test_a_layer_of_the_users_own_runs_its_python_at_every_step(device):
    class Own(MLP):
        def build(self, params, schema):
            return Counting(schema.numbers, 1)

    learner = started(Own(), IMAGES, device)
    calls = [(learner.advance(), Counting.calls)[1] for _ in range(4)]
    assert calls[1] - calls[0] == calls[3] - calls[2] >= 8


@FAMILIES
def test_the_built_in_networks_can_be_replayed_unless_they_are_hooked(family, schema):
    module = family.build(family.hyperparameters(), schema)
    assert is_replayable(module)
    list(module.modules())[-1].register_forward_hook(print)
    assert not is_replayable(module)


def test_a_layer_is_replayed_only_if_its_own_class_says_so():
    willing = type("Willing", (nn.Linear,), {"replayable": True})
    assert is_replayable(nn.Sequential(willing(2, 2), nn.GELU()))
    assert not is_replayable(nn.Sequential(Counting(2, 2), nn.GELU()))
    assert not is_replayable(type("Heir", (willing,), {})(2, 2))
