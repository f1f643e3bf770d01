"""Tells apart datasets whose items have the same ids, such as 0.png, by giving the later one a namespace.

For each dataset the ledger keeps probes: digests of some development items, and their ranks by a few statistics. The
ranks survive resizing and normalising, so a copy that was preprocessed otherwise still counts as the same dataset.
"""

import uuid
from typing import Any

import numpy as np

from ..config.settings import Settings
from ..errors import SealError
from ..records import Array
from ..store.folder import Folder
from .items import ID_HASH, LABEL, DatasetItems, hash_id
from .source import Source

_PROBE_COUNT = 64
# With fewer shared ids a correlation says little, so they keep their meaning. That costs at most those items.
_MIN_SHARED_COUNT = 8
# The rank correlation within classes that marks a preprocessed copy, in standard errors under independence.
_MIN_Z_SCORE = 3.0


def _get_location(settings: Settings) -> str:
    return settings.data.path or str((settings.data.dataset or {})["_target_"])


def _describe_items(source: Source, settings: Settings, rows: Array) -> tuple[list[str], Array]:
    """Digests, and ranks as [items, statistics]."""
    from scipy.stats import rankdata

    recipe = {"dataset": settings.data.dataset}
    digests, statistics = zip(*DatasetItems(recipe, source.table.take(rows)).summarize_items(), strict=True)
    return list(digests), rankdata(statistics, axis=0)


def _is_same_content(record: dict[str, Any], source: Source, settings: Settings) -> bool | None:
    """None if the two share too few ids to collide."""
    positions = {id: row for row, id in enumerate(source.table[ID_HASH].to_pylist()[: source.own_rows])}
    shared = [index for index, id in enumerate(record["ids"]) if id in positions]
    if len(shared) < min(_MIN_SHARED_COUNT, len(record["ids"])):
        return None
    rows = np.array([positions[record["ids"][index]] for index in shared])
    digests, ranks = _describe_items(source, settings, rows)
    if np.mean([digest == record["digests"][index] for digest, index in zip(digests, shared, strict=True)]) > 0.5:
        return True
    # Two datasets may share their classes' looks, so each class's mean is taken out, unless the target is a value.
    _, classes = np.unique(source.table[LABEL].take(rows).cast("string").fill_null("").to_pylist(), return_inverse=True)
    design = np.eye(classes.max() + 1)[classes] if classes.max() < len(rows) / 4 else np.ones((len(rows), 1))
    ours, theirs = (
        side - design @ np.linalg.lstsq(design, side)[0] for side in (ranks, np.array(record["ranks"])[shared])
    )
    norms: Array = np.linalg.norm(ours, axis=0) * np.linalg.norm(theirs, axis=0)
    correlations: Array = (ours * theirs).sum(axis=0)[norms > 1e-6] / norms[norms > 1e-6]
    threshold = min(0.9, _MIN_Z_SCORE / np.sqrt(len(rows) - design.shape[1]))
    return bool((correlations > threshold).any())


def _validate_content_ids(record: dict[str, Any], source: Source, settings: Settings) -> None:
    """Items that are known by their content all look new after a change in preprocessing."""
    is_known_by_content = record["ids"][0] == hash_id(record["digests"][0])
    if (
        is_known_by_content
        and not settings.seal.reseal
        and set(record["ids"]).isdisjoint(source.table[ID_HASH].to_pylist())
    ):
        raise SealError(
            f"The items of data.dataset from {record['location']} are no longer those that were sealed, so those "
            "could become development items. Undo the change to them, or set seal.new_rows=true if they are new. "
            "With a list `ids`, a dataset keeps its seal through changes in preprocessing."
        )


def choose_namespace(ledger_directory: Folder, source: Source, settings: Settings) -> str:
    """Empty unless the ids collide with those of another dataset in the ledger."""
    directory = ledger_directory / "datasets"
    records = [directory.read_json(name) for name in reversed(directory.names())]
    # The same location first, so that no item is read which that dataset has sealed.
    for record in records if not settings.seal.new_rows else ():
        if record["location"] == _get_location(settings):
            _validate_content_ids(record, source, settings)
            return str(record["namespace"])
    collides = False
    for record in records:
        if is_same := _is_same_content(record, source, settings):
            return str(record["namespace"])
        collides |= is_same is not None
    return uuid.uuid4().hex if collides else ""


def record_dataset(ledger_directory: Folder, source: Source, settings: Settings, development_rows: Array) -> None:
    directory = ledger_directory / "datasets"
    identity = {"location": _get_location(settings), "namespace": source.namespace, "fingerprint": source.hashes.digest}
    if any(identity.items() <= directory.read_json(name).items() for name in directory.names()):
        return
    rows = np.random.default_rng(0).permutation(development_rows)[:_PROBE_COUNT]
    digests, ranks = _describe_items(source, settings, rows)
    probes = {"ids": source.table[ID_HASH].take(rows).to_pylist(), "digests": digests, "ranks": ranks.tolist()}
    directory.write_json(f"{len(directory.names()):06}-{uuid.uuid4().hex[:8]}.json", identity | probes)
