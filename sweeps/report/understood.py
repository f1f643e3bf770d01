"""What is printed before any training: the table as it was understood, its splits and its seal."""

from collections.abc import Mapping
from typing import Any

from .text import Stored, count, first_folds, some

_FEW_TEST_ROWS = 30


def understood(manifest: Stored, judged_folds: Mapping[str, int]) -> str:
    target, columns = manifest["target"], {"booleans": [], "dates": {}} | manifest["columns"]
    classes = f" ({some(target['classes'])})" if target["classes"] else ""
    positive = "" if target["positive"] is None else f"; the positive class is {target['classes'][target['positive']]}"
    weighted = f"; rows weighted by {target['weight_column']}" if target["weight_column"] else ""
    order = {None: "", True: " with the day first", False: " with the month first"}
    kinds = {
        "yes or no": columns["booleans"],
        "of dates": [name + order[how["day_first"]] for name, how in columns["dates"].items()],
        "categorical": list(columns["categorical"]),
    }
    others = "".join(f", {len(names)} {kind} ({some(names)})" for kind, names in kinds.items() if names)
    special = f", as images of shape {list(columns['shape'])}" if columns["shape"] else ""
    special += f", and {len(columns['transformed'])} through data.transform" if columns["transformed"] else ""
    rows, *seal = rows_and_seal(manifest)
    lines = [
        *how_read(manifest.get("read_as", {})),
        f"Task     {target['task']}, predicting {target['column']}{classes} in {manifest['source']}"
        f"{positive}{weighted}",
        rows,
        f"Columns  {len(columns['numeric']) - len(columns['booleans'])} numeric{others}{special}"
        if columns["recipe"] is None
        else f"Items    of shape {list(columns['shape'])}, read as they are needed",
    ]
    for reason in dict.fromkeys(columns["left_out"].values()):
        names = [name for name, why in columns["left_out"].items() if why == reason]
        lines.append(f"         left out, as {reason}: {some(names)}")
    why = f" ({manifest['cv']['why']})" if manifest["cv"]["why"] else ""
    lines.append(f"Folds    {scheme(manifest)}{why}")
    for folds in sorted({folds for folds in judged_folds.values() if 0 < folds < manifest["cv"]["splits"]}):
        families = some([name for name, own in judged_folds.items() if own == folds])
        lines.append(f"         {families}: judged on {first_folds(folds)}, and the best trials on all (asha.folds)")
    return "\n".join([*lines, *seal])


def how_read(notes: Stored) -> list[str]:
    """Nothing for a plain file."""
    delimiter = {";": "semicolons", "\t": "tabs", ",": ""}.get(given := notes.get("delimiter", ","), repr(given))
    unusual: list[Any] = [
        "sheet" in notes and f"sheet '{notes['sheet']}'",
        notes.get("encoding", "utf-8") != "utf-8" and f"{notes['encoding']} text",
        delimiter and f"{delimiter} between cells",
        notes.get("decimal") == "," and "decimal commas",
        notes.get("lines_above") and f"{count(notes['lines_above'], 'line')} above the header",
    ]
    return [f"File     {', '.join(filter(None, unusual))}"] if any(unusual) else []


def scheme(stored: Stored) -> str:
    cv, in_time = stored["cv"], "time" in stored["split_by"]
    share = f"{'the latest ' * in_time}{cv['fraction']:.0%}"
    repeats = f", repeated {cv['repeats']} times" if cv["repeats"] > 1 else ""
    text = {
        "kfold": f"{cv['folds']} {'forward-chaining ' * in_time}folds{repeats}",
        "holdout": f"one holdout of {share}",
        "shuffle": f"{count(cv['repeats'], 'random holdout')} of {share}",
        "bootstrap": count(cv["repeats"], "bootstrap sample"),
        "loo": f"{cv['splits']:,} leave-one-out folds",
        "rotating": f"one holdout of {share}, beside {cv['folds']} rotating folds",
    }[cv["name"]]
    return text + _split_by(stored["split_by"]) + (f", with a gap of {count(cv['gap'], 'time')}" if cv["gap"] else "")


def _split_by(columns: Stored) -> str:
    return f" by {' and '.join(dict.fromkeys(columns.values()))}" if columns else ""


def rows_and_seal(facts: Stored) -> list[str]:
    rows, seal, matched = facts["rows"], facts["seal"], facts["seal"]["matched"]
    left_out = "".join(f"; left out {count(amount, 'row')} {why}" for why, amount in facts["rows_left_out"].items())
    sealed = f"{rows['test']:,} sealed{_split_by(facts['split_by'])}" if rows["test"] else "none sealed"
    origin = f"the rows of {matched['source']}, first split on {matched['date']}" if matched else "new"
    if groups := seal["groups_from"]:
        origin += f"; new rows of known groups keep the sides that those had in {groups['source']}"
    forgotten = [
        f"That split went by data.{role}={column}, which is not set now. Without it, scores may flatter."
        for role, column in (matched["split_by"] if matched else {}).items()
        if role not in facts["split_by"]
    ]
    return [
        f"Rows     {rows['development']:,} for development, {sealed}{left_out}",
        f"Seal     {origin}; ledger in {seal['ledger'] or 'the run'}",
        *(f"         {line}" for line in forgotten + seal_warnings(seal, rows["test"])),
    ]


def seen_warning(seen: int, test_rows: int) -> list[str]:
    return [f"Other sweeps have seen {seen:,} of the {test_rows:,} test rows, so their score may flatter."] * bool(seen)


def seal_warnings(seal: Stored, test_rows: int) -> list[str]:
    opened = [
        f"The test rows were already opened, by {opening['run']} on {opening['date']}: the final job needs --reopen."
        for opening in seal["openings"][-1:]
    ]
    few = ["So few test rows give only a rough score."] if 0 < test_rows < _FEW_TEST_ROWS else []
    return few + opened + seen_warning(seal["seen_test_rows"], test_rows)
