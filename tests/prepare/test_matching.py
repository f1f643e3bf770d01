import numpy as np
import pyarrow as pa
import pytest
from sklearn.datasets import load_breast_cancer, load_digits

from sweeps.prepare.hashes import hash_rows
from sweeps.prepare.matching import match_rows
from sweeps.prepare.similarity import may_be_edited_rows

ROWS = 600
ALL = np.arange(ROWS)
SHUFFLED = np.random.default_rng(1).permutation(ROWS)


def customers(seed=0, rows=ROWS):
    random = np.random.default_rng(seed)
    return pa.table(
        {
            "id": np.arange(1, rows + 1),
            "age": random.integers(18, 80, rows),
            "income": random.lognormal(10, 1, rows).round(2),
            "balance": random.normal(0, 500, rows).round(1),
            "visits": random.poisson(30, rows),
            "score": random.random(rows).round(3),
            "town": random.choice([f"town {letter}" for letter in "abcdefghijkl"], rows),
            "churned": random.integers(0, 2, rows),
        }
    )


def coarse(seed=0, rows=ROWS, columns=2, levels=4):
    return numbered_columns(np.random.default_rng(seed).integers(0, levels, (rows, columns)))


def daily_sales(seed):
    days = np.datetime64("2020-01-01") + ALL.astype("timedelta64[D]")
    random = np.random.default_rng(seed)
    return pa.table(
        {
            "id": ALL,
            "date": days.astype(str),
            "month": days.astype("datetime64[M]").astype(int) % 12,
            "weekday": ALL % 7,
            "holiday": np.random.default_rng(0).random(ROWS) < 0.2,
            "sales": random.normal(size=ROWS),
            "price": random.normal(size=ROWS),
        }
    )


def numbered_columns(array):
    return pa.table({f"x{place}": column for place, column in enumerate(array.T)})


def replace(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.array(values))


def rescale(table, names=("age", "income", "balance", "visits", "score")):
    for name in names:
        values = table[name].to_numpy()
        table = replace(table, name, (values - values.mean()) / values.std())
    return table


def correct(table, name="income"):
    values = table[name].to_numpy().copy()
    values[::10] += 1
    return replace(table, name, values)


def rename(table):
    return table.rename_columns([name if name == "id" else f"new {name}" for name in table.column_names])


def reverse_columns(table):
    return table.select(table.column_names[::-1])


def add_column(table):
    return table.append_column("extra", pa.array(np.random.default_rng(2).random(len(table))))


def match(new, known, new_id=None, known_id=None):
    return match_rows(hash_rows(new, new_id), hash_rows(known, known_id)).tolist()


def is_lookalike(new, known):
    return may_be_edited_rows(new, known, np.arange(len(new)), np.full(len(new), -1))


def assert_unrelated(new, known, id_column=None):
    new, known = hash_rows(new, id_column), hash_rows(known, id_column)
    assert (match_rows(new, known) == -1).all()
    assert not is_lookalike(new, known)


EDITS = {
    "nothing": lambda table: table,
    "strings": lambda table: table.cast(pa.schema([(name, pa.string()) for name in table.column_names])),
    "reordered": reverse_columns,
    "added": add_column,
    "removed": lambda table: table.drop_columns(["income", "town"]),
    "renamed": lambda table: rename(reverse_columns(table)),
    "rescaled": lambda table: rescale(table, ["income", "age"]),
    "corrected": correct,
    "renumbered": lambda table: replace(table, "id", np.arange(len(table))),
    "all at once": lambda table: add_column(rename(rescale(correct(table), ["score"]).drop_columns("visits"))),
}


@pytest.mark.parametrize("ids", [(None, None), ("id", "id"), ("id", None), (None, "id")])
@pytest.mark.parametrize("edit", EDITS)
def test_rows_are_known_after_sorting_filtering_appending_and_an_edit(edit, ids):
    table, rows = customers(), SHUFFLED[:450]
    assert match(EDITS[edit](table.take(rows)), table[:500], *ids) == np.where(rows < 500, rows, -1).tolist()


@pytest.mark.parametrize("edit", ["nothing", "added", "removed", "renamed", "renumbered"])
def test_a_handful_of_distinctive_rows_is_known(edit):
    assert match(EDITS[edit](customers().take(SHUFFLED[:4])), customers()) == SHUFFLED[:4].tolist()


def test_a_few_known_rows_are_found_in_another_table():
    mixed = pa.concat_tables([customers(seed=1), customers().take([8, 3])])
    assert match(mixed, customers()) == [-1] * ROWS + [8, 3]


def test_a_table_grown_from_a_few_rows_knows_them():
    assert match(customers(), customers().take([9, 4])) == [{9: 0, 4: 1}.get(row, -1) for row in ALL]


def test_rows_are_known_after_their_blanks_are_filled():
    table = with_blanks = customers().drop_columns("id")
    for start, name in enumerate(["income", "balance", "age"]):
        with_blanks = replace(with_blanks, name, pa.array(table[name].to_numpy(), mask=start == ALL % 3))
    assert match(table.take(SHUFFLED), with_blanks) == SHUFFLED.tolist()


def test_one_measurement_and_a_label_are_enough():
    table = customers().select(["income", "churned"])
    assert match(table.take(SHUFFLED[:300]), table) == SHUFFLED[:300].tolist()


def test_an_extra_copy_of_a_distinctive_row_is_that_row():
    assert match(customers().take([*ALL, 7]), customers()) == [*ALL, 7]
    assert match(customers().take([7, 7, 2]), customers()) == [7, 7, 2]


def test_ordinary_repeats_match_one_to_one():
    table = customers().drop_columns("id").take([*ALL, *[0] * 400])
    matches = np.array(match(table.take([*range(1000), *[0] * 50][::-1]), table))
    assert sorted(matches[matches >= 0]) == list(range(1000))


def test_a_table_of_ordinary_rows_is_known_when_copied_or_sorted():
    table = coarse()
    assert match(table, table) == ALL.tolist()
    matches = match(reverse_columns(table.take(SHUFFLED)), table)
    assert sorted(matches) == ALL.tolist()
    assert table.take(matches).equals(table.take(SHUFFLED))


def test_a_table_of_ordinary_rows_is_known_when_edited_in_place_and_appended_to():
    table = coarse(columns=3)
    assert match(pa.concat_tables([correct(table, "x0"), coarse(1, 50, 3)]), table) == [*ALL, *[-1] * 50]


def test_rows_after_a_deleted_one_are_not_taken_for_their_neighbours():
    table, rows = customers(), np.delete(ALL, 590)
    renumbered = replace(table.take(rows), "id", np.arange(1, ROWS))
    assert match(renumbered, table) == rows.tolist()
    assert match(renumbered, table, "id", "id") == rows.tolist()


def test_an_id_outlasts_a_change_of_every_measurement():
    table, rows = customers(), SHUFFLED[:300]
    assert match(rescale(table.take(rows)), table, "id", "id") == rows.tolist()


def test_rows_with_a_blank_or_repeated_id_are_told_apart():
    table = replace(customers(), "id", [None, None, 3, 3, *range(5, ROWS + 1)])
    assert match(table.take(SHUFFLED), table, "id", "id") == SHUFFLED.tolist()


def test_standardised_rows_are_known_by_their_ranks():
    table = numbered_columns(load_breast_cancer().data)
    standardised, rows = rescale(table, table.column_names), SHUFFLED[len(table) > SHUFFLED]
    assert match(standardised.take(rows), table) == rows.tolist()
    assert match(add_column(standardised.drop_columns("x3")), table) == list(range(len(table)))


def test_a_table_whose_rows_no_longer_match_looks_like_itself():
    table = numbered_columns(load_digits().data)
    recoded = numbered_columns(load_digits().data[::-1, 5:] * -1.5 - 1)
    assert set(match(recoded, table)) == {-1}
    assert is_lookalike(hash_rows(recoded), hash_rows(table))


def test_a_table_with_only_its_labels_unchanged_looks_like_itself():
    table = customers().select(["income", "balance", "score", "churned"])
    noisy = customers(seed=1).select(["income", "balance", "score"]).append_column("churned", table["churned"])
    assert set(match(noisy, table)) == {-1}
    assert is_lookalike(hash_rows(noisy), hash_rows(table))


@pytest.mark.parametrize("id_column", [None, "id"])
@pytest.mark.parametrize("make", [customers, daily_sales])
def test_the_same_schema_ids_and_dates_tie_nothing(make, id_column):
    assert_unrelated(make(1), make(2), id_column)
    assert_unrelated(make(1).take(SHUFFLED), make(2), id_column)
    assert_unrelated(make(1)[:5], make(2), id_column)


@pytest.mark.parametrize(("columns", "levels"), [(1, 2), (2, 4), (6, 4), (3, 30), (20, 2)])
def test_rows_shared_by_chance_tie_nothing(columns, levels):
    assert_unrelated(coarse(1, ROWS, columns, levels), coarse(2, ROWS, columns, levels))


def test_columns_that_repeat_one_another_count_once():
    assert_unrelated(
        *(numbered_columns(np.random.default_rng(seed).integers(0, 12, (ROWS, 3)).repeat(4, axis=1)) for seed in (1, 2))
    )


@pytest.mark.parametrize("load", [load_digits, load_breast_cancer])
def test_disjoint_parts_of_one_table_are_unrelated(load):
    data = load().data[:560]
    for ours, theirs in [(data[:280], data[280:]), (data[::2], data[1::2]), (data[:5], data[5:])]:
        assert_unrelated(numbered_columns(ours), numbered_columns(theirs))


def test_near_copies_that_the_source_itself_makes_tie_nothing():
    random = np.random.default_rng(0)
    data = random.integers(0, 16, (2000, 16))
    data[1500:] = data[:500]
    data[np.arange(1500, 2000), random.integers(0, 16, 500)] += 1
    data = random.permutation(data)
    assert_unrelated(numbered_columns(data[:1000]), numbered_columns(data[1000:]))


def test_ranks_alone_do_not_tie_tables_of_one_free_column():
    tables = [np.random.default_rng(seed).normal(size=(ROWS, 1)) for seed in (1, 2)]
    assert_unrelated(*(numbered_columns(np.hstack([x, -x, x > np.median(x)])) for x in tables))


def test_empty_tables_match_nothing():
    assert match(customers()[:0], customers()) == []
    assert match(customers()[:3], customers()[:0]) == [-1] * 3
