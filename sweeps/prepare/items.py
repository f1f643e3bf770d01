"""A map-style torch Dataset: listed once as a table of ids and labels, and read item by item where it is needed."""

import hashlib
import json
import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ..config.instances import make, make_callable
from ..errors import InputError, SweepsError
from ..records import Array

ID, ID_HASH, LABEL, GROUP = "id", "item", "label", "group"
# Where an item lies is stored with the rows, but does not tell the ledger which item it is.
PLACE = ("path", "position")
_CLASS_NAMES = b"class_names"
# A prime number of items is collated, so that no other axis is likely to be as long.
_SAMPLE_COUNT, _COLLATED_COUNT, _MAX_SAMPLED_CLASSES = 16, 13, 1000


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except SweepsError:
        raise
    except Exception as error:
        raise InputError(f"data.dataset cannot be read: {type(error).__name__}: {error}") from error


class _Opened:
    def __init__(self, node: dict[str, Any], path: str | None) -> None:
        self.dataset = make(node, *filter(None, [path]))

    def listed(self, *names: str) -> list[Any] | None:
        """The dataset's attribute with a value for each item."""
        for name in (name for name in names if getattr(self.dataset, name, None) is not None):
            values = getattr(self.dataset, name)
            values = values.tolist() if hasattr(values, "tolist") else list(values)
            if len(values) != len(self.dataset):
                raise InputError(f"data.dataset has {len(self.dataset):,} items but {len(values):,} {name}.")
            return [each if isinstance(each, int | float | None) else str(each) for each in values]
        return None

    @cached_property
    def positions(self) -> dict[str, int] | None:
        ids = self.listed("ids")
        return None if ids is None else {str(each): position for position, each in enumerate(ids)}


def _digest(item: Any) -> str:
    """Of the item without its label, which may be corrected."""
    from torch.utils._pytree import tree_leaves

    digest = hashlib.blake2b(digest_size=12)
    for part in tree_leaves(item[:-1] if isinstance(item, tuple) else item):
        digest.update(np.asarray(part).tobytes())
    return f"x{digest.hexdigest()}x"  # so that it never passes for a number


def hash_id(id: str) -> str:
    return _digest(id)


def list_items(node: dict[str, Any], path: str | None, with_labels: bool = True) -> pa.Table:
    """Without `ids`, or without `labels`, this reads every item once."""
    with _explaining():
        opened = _Opened(node, path)
        dataset, count = opened.dataset, len(opened.dataset)
        ids, labels = opened.listed("ids"), opened.listed("labels", "targets") if with_labels else [None] * count
        if count and (ids is None or labels is None):
            read = [
                (_digest(item), _label(item) if labels is None else None)
                for item in map(dataset.__getitem__, range(count))
            ]
            ids, labels = ids or [each[0] for each in read], labels or [each[1] for each in read]
        elif opened.positions is not None and len(opened.positions) < count:
            raise InputError(
                f"data.dataset has {count:,} items but {len(opened.positions):,} distinct ids. Give each its own."
            )
        if not ids or not labels:
            raise InputError(f"data.dataset has no items{f' in {path}' if path else ''}.")
        if (names := getattr(dataset, "classes", None)) is not None and all(isinstance(each, int) for each in labels):
            if unknown := [label for label in labels if label not in range(len(names))]:
                raise InputError(
                    f"data.dataset has the label {unknown[0]}, which is no index into its {len(names)} `classes`. "
                    "Leave unlabelled items out, or give them a class."
                )
            labels = [str(names[label]) for label in labels]
        # To the ledger, ids that count up are no evidence, but their hashes are. Bare numbers recur in other datasets.
        salt = type(dataset).__name__ if isinstance(ids[0], int) else ""
        columns = {ID: list(map(str, ids)), ID_HASH: [hash_id(f"{salt}{each}") for each in ids], LABEL: labels}
        groups = {} if (listed := opened.listed("groups")) is None else {GROUP: listed}
        places = dict(zip(PLACE, [[path or ""] * count, np.arange(count)], strict=True))
        class_names = [] if names is None else list(map(str, names))
        return pa.table(columns | groups | places, metadata={_CLASS_NAMES: json.dumps(class_names)})


def get_class_names(table: pa.Table) -> tuple[str, ...]:
    """The dataset's `classes`, for a table from `list_items`."""
    return tuple(json.loads(table.schema.metadata[_CLASS_NAMES]))


def add_namespace(table: pa.Table, namespace: str) -> pa.Table:
    """The table as the ledger gets it, with ids that no other namespace has."""
    for name in (ID, ID_HASH) if namespace else ():
        hashed = [hash_id(namespace + value) for value in table[name].to_pylist()]
        table = table.set_column(table.column_names.index(name), name, pa.array(hashed))
    return table


def _label(item: Any) -> Any:
    if not isinstance(item, tuple):
        raise InputError("data.dataset has no labels. Give it a list `labels`, or have each item be (input, label).")
    label = np.asarray(item[-1])
    if label.size == 1:
        return label.item()
    if label.ndim == 1 and np.count_nonzero(label) == label.sum() == 1:
        return int(label.argmax())  # one-hot
    raise InputError(f"An item of data.dataset must end in one label, not in an array of shape {label.shape}.")


class DatasetItems:
    """`recipe` has the nodes `dataset`, `collate` and `augment`. Each process opens the dataset for itself."""

    def __init__(self, recipe: dict[str, Any], rows: pa.Table, opened: dict[str, Any] | None = None) -> None:
        self._recipe, self._rows, self._opened = recipe, rows.select([ID, *PLACE]), {} if opened is None else opened

    def __reduce__(self) -> tuple[Any, ...]:
        return DatasetItems, (self._recipe, self._rows)

    def take(self, rows: Array) -> "DatasetItems":
        return DatasetItems(self._recipe, self._rows.take(rows), self._opened)

    def _item(self, id: str, path: str, position: int) -> Any:
        """An item is found by its id, so a dataset that has changed cannot hand out a sealed one in its place."""
        if path not in self._opened:
            self._opened[path] = _Opened(self._recipe["dataset"], path)
        dataset, positions = self._opened[path].dataset, self._opened[path].positions
        if positions is not None and id in positions:
            return dataset[positions[id]]
        if positions is None and position < len(dataset) and _digest(item := dataset[position]) == id:
            return item
        raise InputError(
            f"The item {id} of data.dataset is no longer what it was when the run began. Restore the data, or start "
            "another run. If the dataset changes its items at random, move that to data.augment."
        )

    @cached_property
    def _steps(self) -> dict[str, Any]:
        return {name: make_callable(node) for name in ("collate", "augment") if (node := self._recipe[name])}

    def _read_items(self, rows: Array) -> list[Any]:
        return [self._item(**row) for row in self._rows.take(rows).to_pylist()]

    def collate_batch(self, rows: Array, seed: int | None) -> tuple[tuple[Any, ...], Array | None]:
        import torch

        from .collation import collate_items, copy_item

        items = self._read_items(rows)
        if seed is not None and (augment := self._steps.get("augment")):
            for set_seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
                set_seed(seed)
            # Copies, since a function that works in place would change what the dataset stores.
            items = [
                (augment(item[0]), *item[1:]) if isinstance(item, tuple) else augment(item) for item in copy_item(items)
            ]
        return collate_items(self._steps.get("collate"), items)

    def batch(self, rows: Array, seed: int | None) -> tuple[Any, ...]:
        arguments, order = self.collate_batch(rows, seed)
        if order is not None:
            raise InputError("data.collate reorders its items, so this family must call Items.collate_batch.")
        return arguments

    def summarize_items(self) -> Iterator[tuple[str, list[float]]]:
        """Each item's digest, and the mean, the standard deviation and the size of its input."""
        from torch.utils._pytree import tree_leaves

        with _explaining():
            for row in self._rows.to_pylist():
                item = self._item(**row)
                values = np.asarray(tree_leaves(item)[0])
                values = values if values.dtype.kind in "biuf" else np.frombuffer(values.tobytes(), np.uint8)
                yield _digest(item), np.nan_to_num([values.mean(), values.std(), values.size]).tolist()

    def shape(self) -> tuple[int, ...]:
        """Of the first item's first input."""
        with _explaining():
            return tuple(getattr(self.collate_batch(np.arange(1), None)[0][0], "shape", ()))[1:]

    def validate(self, labels: pa.ChunkedArray) -> None:
        """Reads a sample that covers every class, and again from a second instance of the dataset."""
        from .collation import validate_collate

        rows, other_instance = _sample_every_class(labels), DatasetItems(self._recipe, self._rows)
        sample, found_labels = self._rows.take(rows).to_pylist(), []
        with _explaining():
            for row in sample:  # one item at a time, since they may be large
                digests = {_digest(item := source._item(**row)) for source in (self, self, other_instance)}
                if len(digests) > 1:
                    raise InputError(
                        f"data.dataset gives another item for {row[ID]} each time it is read or made, so validation "
                        "would be augmented too. Move its random steps to data.augment, or seed them by the index."
                    )
                found_labels.append(_label(item) if isinstance(item, tuple) else None)
            self._validate_labels(sample, found_labels)
            if collate := self._steps.get("collate"):
                validate_collate(collate, self._read_items(rows[:_COLLATED_COUNT]))

    def _validate_labels(self, sample: list[dict[str, Any]], found_labels: list[Any]) -> None:
        """Where the list has names and the items numbers, or the reverse, they must correspond one to one."""
        opened = self._opened[sample[0]["path"]]
        if (listed := opened.listed("labels", "targets")) is None or found_labels[0] is None:
            return
        by_listed, by_found = dict[Any, Any](), dict[Any, Any]()
        for row, found in zip(sample, found_labels, strict=True):
            expected = listed[opened.positions[row[ID]] if opened.positions else row["position"]]
            if isinstance(expected, str) != isinstance(found, str):
                agrees = (by_listed.setdefault(expected, found), by_found.setdefault(found, expected)) == (
                    found,
                    expected,
                )
            else:
                agrees = expected == found if isinstance(found, str) else bool(np.isclose(expected, found, rtol=1e-3))
            if not agrees:
                raise InputError(
                    f"data.dataset lists the label {expected!r} for the item {row[ID]}, but the item has {found!r}. "
                    "Update its `labels` or `targets` when it filters, reorders or relabels items, or remove the list."
                )


def _sample_every_class(labels: pa.ChunkedArray) -> Array:
    """Indices in a random order. A regression target has too many values to cover."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    codes = np.asarray(labels.combine_chunks().dictionary_encode().indices)[shuffled]
    is_sampled = np.arange(len(labels)) < _SAMPLE_COUNT
    for code in range(codes.max() + 1 if codes.max() < _MAX_SAMPLED_CLASSES else 0):
        is_sampled[np.flatnonzero(codes == code)[: max(1, _SAMPLE_COUNT * 2 // (codes.max() + 1))]] = True
    return np.asarray(shuffled[is_sampled])
