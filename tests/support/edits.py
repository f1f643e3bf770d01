"""Chains of ordinary pandas edits, and what the ledger makes of them. A frame's index identifies its rows."""

import numpy as np
import pandas as pd

from sweeps.config.compose import compose
from sweeps.errors import SealError
from sweeps.prepare.dataset import Divided
from sweeps.prepare.ledger import Ledger
from sweeps.prepare.source import read_source
from sweeps.store.folder import Folder


def choose_numeric(frame, rng):
    """All numeric columns, or a random half."""
    names = list(frame.select_dtypes("number"))
    return names if rng.random() < 0.6 else [name for name in names if rng.random() < 0.5]


def map_numeric(function):
    def edit(frame, rng):
        names = choose_numeric(frame, rng)
        mapped = function(frame[names].astype(float), rng)
        return pd.concat([frame.drop(columns=names), mapped], axis=1)[frame.columns] if names else frame

    return edit


def get_dummies(frame, rng):
    names = [name for name in frame.select_dtypes(exclude=["number", "bool"]) if frame[name].nunique() < 12]
    return pd.get_dummies(frame, columns=names, drop_first=rng.random() < 0.5)


def encode_labels(frame, rng):
    names = frame.select_dtypes(exclude=["number", "bool"])
    return frame.assign(**{name: frame[name].astype("category").cat.codes for name in names})


def filter_rows(frame, rng):
    column = frame.select_dtypes("number").sample(axis=1, random_state=rng).iloc[:, 0]
    return frame[column >= column.quantile(rng.uniform(0.05, 0.5))]


def drop_outliers(frame, rng):
    numbers = frame.select_dtypes("number")
    return frame[~((numbers - numbers.mean()).abs() > 3 * numbers.std()).any(axis=1)]


def drop_columns(frame, rng):
    return frame.drop(columns=rng.choice(frame.columns, max(1, len(frame.columns) // 4), replace=False))


def sort_rows(frame, rng):
    return frame.sort_values(rng.choice(frame.columns), kind="stable")


EDITS = {
    "standardise": map_numeric(lambda x, rng: (x - x.mean()) / x.std().replace(0, 1)),
    "min_max": map_numeric(lambda x, rng: (x - x.min()) / (x.max() - x.min()).replace(0, 1)),
    "scale": map_numeric(lambda x, rng: x * rng.choice([0.001, 0.9, 2.54, 100])),
    "log": map_numeric(lambda x, rng: np.log1p(x - x.min().clip(upper=0))),
    "round": map_numeric(lambda x, rng: x.round(int(rng.integers(1, 5)))),
    "clip": map_numeric(lambda x, rng: x.clip(x.quantile(0.05), x.quantile(0.95), axis=1)),
    "fillna": map_numeric(lambda x, rng: x.fillna(x.median() if rng.random() < 0.5 else 0)),
    "float32": map_numeric(lambda x, rng: x.astype("float32")),
    "get_dummies": get_dummies,
    "encode_labels": encode_labels,
    "drop_columns": drop_columns,
    "add_column": lambda frame, rng: frame.assign(**{f"extra{rng.integers(10**6)}": rng.normal(size=len(frame))}),
    "prefix_names": lambda frame, rng: frame.add_prefix("x_"),
    "replace_names": lambda frame, rng: frame.set_axis([f"f{index}" for index in range(frame.shape[1])], axis=1),
    "reorder_columns": lambda frame, rng: frame.sample(frac=1, axis=1, random_state=rng),
    "filter": filter_rows,
    "drop_outliers": drop_outliers,
    "dropna": lambda frame, rng: frame.dropna(),
    "drop_first_row": lambda frame, rng: frame.iloc[1:],
    "sample": lambda frame, rng: frame.sample(frac=rng.uniform(0.4, 0.95), random_state=rng),
    "shuffle": lambda frame, rng: frame.sample(frac=1, random_state=rng),
    "sort": sort_rows,
}


def make_customers(row_count, seed):
    rng = np.random.default_rng(seed)
    wealth = rng.normal(size=row_count)
    return pd.DataFrame(
        {
            "age": (45 + 5 * wealth + 10 * rng.normal(size=row_count)).round(),
            "income": np.exp(10 + wealth + rng.normal(size=row_count) / 2).round(2),
            "balance": np.where(rng.random(row_count) < 0.1, np.nan, 500 * (wealth + rng.normal(size=row_count))),
            "visits": rng.poisson(6, row_count),
            "score": rng.random(row_count).round(3),
            "town": rng.choice(["Aachen", "Bonn", "Celle", "Dresden"], row_count),
            "churned": np.where(wealth + rng.normal(size=row_count) > 0.5, "yes", "no"),
        }
    )


def make_noise(row_count, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(row_count, 5)), columns=list("abcde")).assign(y=rng.integers(0, 2, row_count))


def apply_random_edits(frame, new_rows, rng, max_length=6):
    """Returns the edited frame and the edits' names. A third of the chains first append `new_rows`."""
    applied = ["append"] * (rng.random() < 1 / 3)
    frame = pd.concat([frame, new_rows]) if applied else frame
    for name in rng.choice(list(EDITS), rng.integers(1, max_length + 1)):
        edited = EDITS[name](frame, rng)
        if len(edited) >= 60 and edited.select_dtypes("number").shape[1] >= 3:
            frame, applied = edited, [*applied, str(name)]
    return frame, applied


class LedgerClient:
    """Splits frames as `sweeps explore` does."""

    def __init__(self, directory, settings=None):
        self.ledger, self.settings = Ledger(Folder(str(directory))), settings or compose([]).settings

    def split(self, frame, record=True):
        source = read_source(self.settings.data, frame.reset_index(drop=True), exploring=True)
        divided = Divided(source, self.ledger.history(source.hashes), self.settings)
        if record:
            self.ledger.add_sighting(divided.sighting(), divided.history)
        return divided

    def open_seal(self, divided):
        self.ledger.add_opening(divided.history.keys[divided.division.test], {"run": "run", "date": "today"})

    def classify_edit(self, original, first, edited):
        """ "refused", "kept", or "leaked" if a row lost its side or its opening. Equal rows are interchangeable."""
        try:
            second = self.split(edited, record=False)
        except SealError:
            return "refused"
        is_known = edited.index.isin(original.index)
        was_sealed = edited.index.isin(original.index[first.division.test])
        is_moved = is_known & (second.history.sides != np.where(was_sealed, 2, 1))
        is_moved |= was_sealed & (second.history.opened != bool(self.ledger.folder.exists("openings")))
        for frame in (original, edited):
            is_moved &= ~(edited.index.isin(frame.index[frame.duplicated(keep=False)]) & (second.history.sides > 0))
        return "leaked" if is_moved.any() else "kept"
