import random
from collections import Counter, defaultdict, deque

import numpy as np
import pytest
import safetensors.numpy
import torch
from hypothesis import given
from hypothesis import strategies as st

from sweeps.train.serialization import NotSerializableError, deserialize, serialize


def store_and_load(value):
    stored = safetensors.numpy.load(safetensors.numpy.save(serialize(value, "value")))
    return deserialize(stored, "value", torch.device("cpu"))


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
ARRAYS = st.sampled_from(
    [np.float32(1.5), np.arange(6).reshape(2, 3).T, torch.tensor(2), torch.ones(0, 2), torch.ones(2).bfloat16() / 3]
)


@given(
    st.recursive(
        SCALARS | ARRAYS | st.sampled_from([Counter("aab"), defaultdict(list, a=[1]), torch.Size([2]), {3}]),
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.tuples(inner, inner)
            | st.builds(deque, st.lists(inner, max_size=3), st.just(5))
            | st.dictionaries(st.integers() | st.text(), inner, max_size=3)
        ),
        max_leaves=8,
    )
)
def test_data_comes_back_with_its_types(value):
    assert repr(store_and_load(value)) == repr(value)


@pytest.mark.parametrize(
    ("generator", "draw"),
    [
        (random.Random(1), lambda generator: generator.random()),
        (np.random.default_rng(1), lambda generator: generator.random()),
        (np.random.RandomState(1), lambda generator: generator.normal()),
        (torch.Generator().manual_seed(1), lambda generator: torch.rand((), generator=generator).item()),
    ],
)
def test_a_generator_goes_on_where_it_was(generator, draw):
    draw(generator)
    assert draw(store_and_load(generator)) == draw(generator)


def test_code_is_not_serialized():
    with pytest.raises(NotSerializableError):
        serialize({"activation": torch.relu}, "value")
