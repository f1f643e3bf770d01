"""Makes a batch of a dataset's items, and finds out in which order a user's collate function has put them."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from ..errors import InputError
from ..records import Array

type Collate = Callable[[list[Any]], Any]
# Positions are passed as labels from this number on, so that arithmetic on labels cannot pass for a reordering.
_FIRST_MARKER = 7919


def copy_item(item: Any) -> Any:
    """`deepcopy` of a tensor would copy all the memory that it is a view of."""
    return tree_map(lambda part: part.clone() if isinstance(part, Tensor) else copy.deepcopy(part), item)


def collate_items(collate: Collate | None, items: list[Any]) -> tuple[tuple[Any, ...], Array | None]:
    """The module's arguments, and the index in `items` of each row unless their order is kept."""
    is_labelled = isinstance(items[0], tuple)
    collated, order = _collate_with_markers(collate, items) if collate and is_labelled else (None, None)
    if collated is None:
        collated = collate(copy_item(items)) if collate else torch.utils.data.default_collate(items)
    arguments = tuple(collated[:-1] if is_labelled else collated if isinstance(collated, tuple) else [collated])
    arguments = tree_map_only(Tensor, lambda part: part.float() if part.is_floating_point() else part, arguments)
    return arguments, None if order is None or (np.diff(order) == 1).all() else order


def _collate_with_markers(collate: Collate, items: list[Any]) -> tuple[Any, Array | None]:
    """With each item's position as its label. Nothing, if the function does not pass such labels through."""
    label, markers = items[0][-1], _FIRST_MARKER + np.arange(len(items))
    if isinstance(label, Tensor | np.ndarray):
        shaped = markers.reshape(-1, *[1] * label.ndim)
        labels = list(torch.tensor(shaped) if isinstance(label, Tensor) else shaped)
    else:
        labels = markers.tolist()
    try:
        collated = collate([(*copy_item(item[:-1]), marker) for item, marker in zip(items, labels, strict=True)])
        returned = np.asarray(collated[-1]).ravel()
        if np.array_equal(np.sort(returned), markers):
            return collated, returned.astype(np.int64) - _FIRST_MARKER
    except Exception:  # a real mistake is met again with the real labels
        return None, None
    if len(returned) < len(items) and np.isin(returned, markers).all():
        raise InputError(
            f"data.collate returned {len(returned)} labels for {len(items)} items. Every item needs a prediction, so "
            "leave unusable ones out of the dataset."
        )
    return None, None


def _validate_collated_labels(collate: Collate, items: list[Any]) -> None:
    """The engine scores against the dataset's labels, so the function may at most rename classes."""
    pairs = set()
    for item in items:
        given, returned = np.asarray(item[-1]), np.asarray(collate([copy_item(item)])[-1])
        if given.size == returned.size == 1:
            pairs.add((given.item(), returned.item()))
    changed = [
        (given, returned)
        for given, returned in pairs
        if isinstance(given, str) or isinstance(returned, str) or not np.isclose(given, returned)
    ]
    is_renaming = all(not isinstance(given, float) for given, _ in pairs) and len(pairs) == len(dict(pairs)) == len(
        set(dict(pairs).values())
    )
    is_renaming &= all(not isinstance(returned, float) or returned.is_integer() for _, returned in pairs)
    if changed and not is_renaming:
        raise InputError(
            f"data.collate turns the label {changed[0][0]!r} into {changed[0][1]!r}, but training and scoring use the "
            "dataset's labels. Transform them in the dataset instead."
        )


def validate_collate(collate: Collate, items: list[Any]) -> None:
    forward, backward, again = (
        [part for part in tree_leaves(collate_items(collate, each)[0]) if isinstance(part, Tensor)]
        for each in (items, items[::-1], items)
    )
    if not all(
        torch.equal(first.nan_to_num(), second.nan_to_num()) for first, second in zip(forward, again, strict=True)
    ):
        raise InputError(
            "data.collate gives another batch each time, so validation would be augmented too. Move its random steps "
            "to data.augment."
        )
    if isinstance(items[0], tuple):
        _validate_collated_labels(collate, items)
        if _collate_with_markers(collate, items)[0] is not None:
            return
    # The labels cannot tell the order of the rows, so the function must keep it.
    is_reversed, is_unchanged = False, False
    for first, second in zip(forward, backward, strict=True):
        for axis in (axis for axis, size in enumerate(first.shape[:2]) if size == len(items)):
            if not torch.equal(first, first.flip(axis)):
                is_reversed |= torch.equal(first, second.flip(axis))
                is_unchanged |= first.shape == second.shape and torch.equal(
                    first.select(axis, 0), second.select(axis, 0)
                )
    if is_unchanged and not is_reversed:
        raise InputError(
            "data.collate reorders its items, and its result does not show which row is which. Have each item be "
            "(input, label) and return the labels unchanged and last, or keep the items in their order."
        )
