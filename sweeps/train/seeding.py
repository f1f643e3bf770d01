"""Repeatable randomness for code that draws from the global generators."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from .device import get_default_generator

# For builds whose parameters are replaced, so that what they draw into plain attributes is the same each time.
BUILD_SEED = 0


def seed_generators(seed: int, device: torch.device) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        get_default_generator(device).manual_seed(seed)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """The generators are put back afterwards, since predicting runs in the user's own process."""
    states = random.getstate(), np.random.get_state(), torch.default_generator.get_state()
    seed_generators(seed, torch.device("cpu"))
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.default_generator.set_state(states[2])
