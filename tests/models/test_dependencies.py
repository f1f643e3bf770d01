"""What the families need of the system, of Python and of Hydra."""

import ctypes
import warnings
from typing import TYPE_CHECKING

import pytest
from torch import nn

from sweeps.config.instances import make
from sweeps.errors import InputError
from sweeps.family import Schema
from sweeps_models.gbdt import GBDT
from sweeps_models.own.arguments import Signature

if TYPE_CHECKING:
    from decimal import Decimal


class Annotated:
    def __init__(self, in_features: int, rate: Decimal | float = 0.5):
        self.in_features = in_features


def test_a_constructor_may_be_annotated_with_names_that_exist_only_for_type_checkers(monkeypatch):
    monkeypatch.setattr(nn, "Annotated", Annotated, raising=False)
    signature = Signature("torch.nn.Annotated")
    assert signature.defaults() == {"rate": 0.5}
    assert signature.make({}, Schema(7, (), 0)).in_features == 7


def test_hydra_imports_all_that_a_node_names_without_a_warning():
    activation = {"_target_": "hydra.utils.get_class", "path": "torch.nn.GELU"}
    with warnings.catch_warnings(action="error"):
        made = make({"_target_": "builtins.dict", "activation": activation, "layers": [{"_target_": "torch.nn.Tanh"}]})
    assert (made["activation"], type(made["layers"][0])) == (nn.GELU, nn.Tanh)


def test_lightgbm_without_openmp_is_refused_with_the_remedy(monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", lambda path, load=ctypes.CDLL: load(f"{path}.missing"))
    with pytest.raises(InputError, match=r"needs OpenMP.*install (libomp|libgomp1)"):
        GBDT()
