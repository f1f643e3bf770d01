"""A worker's use of a GPU. Each test has its own process, since it changes that process's CUDA state."""

import sys

import pytest
import torch

from support.processes import CHECKOUT
from sweeps.train.device import prepare_torch

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture
def run_script(start):
    header = "import torch; from sweeps.train.device import prepare_torch\nif True:"
    return lambda script: start([sys.executable, "-c", header + script], CHECKOUT / "tests").finish()


@needs_cuda
def test_a_device_side_assert_ends_the_pack_and_blames_no_trial(run_script):
    output = run_script("""
        from support.tables import random_folds
        from sweeps.family import Context
        from sweeps.records import Pack, Trial
        from sweeps.train.packs import DeviceError, run_pack
        from sweeps_models.mlp import MLP

        class OutOfRange(torch.nn.Linear):
            def forward(self, x):
                return super().forward(x)[:, torch.full((1,), 99, device=x.device)]

        class Faulty(MLP):
            def build(self, params, schema):
                return OutOfRange(schema.one_hot_width, 1)

        folds, pack = random_folds(), Pack((Trial(0, "faulty", {}), Trial(1, "faulty", {})), (0,), 0, 1)
        try:
            run_pack(pack, Faulty(), folds, Context(folds.schema, device=prepare_torch(1)), {})
        except DeviceError as error:
            print("DeviceError:", error)
    """)
    assert "DeviceError: CUDA error: device-side assert" in output


@needs_cuda
def test_a_worker_keeps_to_its_share_of_memory_and_computes_repeatably_in_float32(run_script):
    output = run_script("""
        prepare_torch(0.01, deterministic=True)
        try:
            torch.empty(torch.cuda.get_device_properties(0).total_memory // 50, dtype=torch.uint8, device="cuda")
        except torch.OutOfMemoryError:
            print("limited")
        x, kernel = torch.randn(8, 64, 16, 16), torch.randn(64, 64, 3, 3)
        error = torch.conv2d(x.cuda(), kernel.cuda()).cpu() - torch.conv2d(x.double(), kernel.double())
        print("float32", error.abs().max().item() < 2e-3)
        values, bins = torch.randn(10**6, device="cuda"), torch.randint(3, (10**6,), device="cuda")
        sums = {str(torch.zeros(3, device="cuda").index_add_(0, bins, values).tolist()) for _ in range(10)}
        print("distinct sums", len(sums))
    """)
    assert "limited\nfloat32 True\ndistinct sums 1" in output


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a GPU that torch cannot use")
def test_a_reserved_gpu_on_which_no_kernel_runs_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)  # as for a card that the build has dropped
    monkeypatch.setattr(torch, "set_flush_denormal", bool)  # this process is not a worker
    with pytest.raises(RuntimeError, match=r"cannot use it.*cluster\.gpus=0"):
        prepare_torch(1)
