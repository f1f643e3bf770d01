import gzip
import io
import lzma
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.forms import save_as
from support.tables import houses
from sweeps.errors import InputError
from sweeps.report.export import Export
from sweeps_data.files import read_table

CLEAN = "name,size\nKöln,1.5\n007,1200.25\n"
ROWS = [{"name": "Köln", "size": "1.5"}, {"name": "007", "size": "1200.25"}]


def read(tmp_path, content, name="table.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(str(tmp_path / name), **options)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "\t").strip(), {}),
        ("\n,\n" + CLEAN.replace("\n", "\n\n  \n") + " , \n,\n", {}),
        (CLEAN.replace("\n", ",\n"), {}),
        (CLEAN.replace("name,size", ' name ,"size"'), {}),
        ("Sizes, by town, in 2024\n" + CLEAN, {"skip_rows": 1}),
        ("Sizes, by town, in 2024\n" + CLEAN, {"roles": {"size": "text"}}),
        ("Sizes;\nas of May;\n;\n" + CLEAN.replace(",", ";"), {}),
        ('"Sizes\nby town"\n\n' + CLEAN, {}),
        ("sep=;\n" + CLEAN.replace(",", ";"), {}),
        *((CLEAN.encode(name), {}) for name in ("cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-8-sig")),
        (CLEAN.encode("cp850"), {"encoding": "cp850"}),
        ("name;size\nKöln;1,5\n007;1.200,25\n", {}),
        ("name;size\nKöln;1,5\n007;1\u202f200,25\n", {}),
        ("name;size\nKöln;1.5\n007;1'200.25\n", {}),
        ('name,size\nKöln,1.5\n007,"1,200.25"\n', {}),
        ("name;size\nKöln;1,5\n007;1.200,25\n", {"decimal": ",", "thousands": "."}),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_files_table(tmp_path, content, options):
    assert read(tmp_path, content, **options).to_pylist() == ROWS


def test_a_row_of_empty_cells_keeps_its_place(tmp_path):
    assert read(tmp_path, "a,b\n1,1\n,\n2,0\n")["a"].to_pylist() == ["1", "", "2"]
    assert read(tmp_path, "a\n1\n\n2\n\n")["a"].to_pylist() == ["1", "", "2"]


def zipped(**members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(f"{name}.csv", content)
    return packed.getvalue()


@pytest.mark.parametrize(
    ("ending", "pack"), [("gz", gzip.compress), ("xz", lzma.compress), ("zip", lambda content: zipped(a=content))]
)
def test_a_compressed_file_is_read_and_one_that_is_cut_off_is_refused(tmp_path, ending, pack):
    assert read(tmp_path, pack(CLEAN.encode()), f"table.csv.{ending}").to_pylist() == ROWS
    with pytest.raises(InputError, match="cannot be read"):
        read(tmp_path, pack(CLEAN.encode())[:-12], f"table.csv.{ending}")


def test_an_archive_or_a_workbook_of_several_tables_needs_a_choice(tmp_path):
    with pytest.raises(InputError, match=r"a\.csv, b\.csv"):
        read(tmp_path, zipped(a=CLEAN, b=CLEAN), "both.zip")
    book = openpyxl.Workbook()
    for title, name in [("Towns", "size"), ("Rivers", "length")]:
        sheet = book.create_sheet(title)
        for row in [["name", name], ["Köln", 3]]:
            sheet.append(row)
    book.save(path := str(tmp_path / "book.xlsx"))
    with pytest.raises(InputError, match=r"data\.sheet=NAME.*Rivers, Towns"):
        read_table(path)
    assert read_table(path, sheet="rivers").column_names == ["name", "length"]
    assert read_table(path, roles={"size": "text"}).to_pylist() == [{"name": "Köln", "size": "3"}]


def test_another_number_or_the_models_own_file_settles_an_ambiguous_one(tmp_path):
    assert read(tmp_path, "a;b\n1.234;0,5\n")["a"].to_pylist() == ["1234"]
    assert read(tmp_path, "a;b\n1.234;0.5\n")["a"].to_pylist() == ["1.234"]
    assert read(tmp_path, "a;b\n1.234;x\n", like={"delimiter": ";", "decimal": ","})["a"].to_pylist() == ["1234"]
    assert read(tmp_path, "a;b\n1.234;x\n", like={"delimiter": ";", "decimal": "."})["a"].to_pylist() == ["1.234"]
    with pytest.raises(InputError, match="no other number tells"):
        read(tmp_path, 'a,b\n"1,250",x\n', like={"delimiter": ",", "decimal": "."})


def test_quotes_can_be_ordinary_characters(tmp_path):
    assert read(tmp_path, 'a\tb\n"x\t1\n12"\t2\n', quotes=False)["a"].to_pylist() == ['"x', '12"']


def test_a_sheet_may_mix_numbers_with_text_in_another_style_if_that_is_named(tmp_path):
    book = openpyxl.Workbook()
    for row in [["a", "b"], [1.5, "2,5"]]:
        book.active.append(row)
    book.save(path := str(tmp_path / "book.xlsx"))
    with pytest.raises(InputError, match=r"data\.decimal"):
        read_table(path)
    assert read_table(path, decimal=",").to_pylist() == [{"a": "1.5", "b": "2.5"}]


def test_merged_cells_fill_their_rows_and_a_folders_keys_stay_text(tmp_path):
    book = openpyxl.Workbook()
    for row in [["code", "size"], ["01", 1], [None, 2], ["1", 3]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "book.xlsx")
    table = read_table(str(tmp_path / "book.xlsx"))
    pq.write_to_dataset(table, tmp_path / "parts", ["code"])
    assert table["code"].to_pylist() == read_table(str(tmp_path / "parts"))["code"].to_pylist() == ["01", "01", "1"]


def test_negative_numbers_are_read_however_they_are_written(tmp_path):
    table = read(tmp_path, "a;b\n\u22121,5;(1)\n(1.200,5);x\n3-;y\n#DIV/0!;z\n", others="value")
    np.testing.assert_array_equal(table["a"], [-1.5, -1200.5, -3, np.nan])
    assert table["b"].to_pylist() == ["(1)", "x", "y", "z"]


def test_labels_and_unused_columns_have_no_say_in_the_style(tmp_path):
    table = read(tmp_path, "id;version;x\n1.234.567;1.10;0,5\n", roles={"id": "label", "version": "unused"})
    assert (table["id"].to_pylist(), table["x"].to_pylist()) == (["1.234.567"], ["0.5"])


def test_floats_replace_only_text_that_says_no_more_however_far_down(tmp_path, monkeypatch):
    monkeypatch.setattr("sweeps_data.delimited._BLOCK_BYTES", 256)
    rows = ["1.50,1.50,10,10"] * 100 + ["?,soon,007,9007199254740993"]
    table = read(tmp_path, "\n".join(["a,b,c,d", *rows]), others="value")
    assert [str(kind) for kind in table.schema.types] == ["double", "string", "string", "string"]
    assert table.slice(0, 1).to_pylist() == [{"a": 1.5, "b": "1.50", "c": "10", "d": "10"}]
    assert len(table) == 101


def test_json_lines_may_mix_types_and_leave_keys_out(tmp_path):
    lines = '{"a": 1.50, "b": true}\n\n{"a": "?", "id": 12345678901234567890123}\n'
    expected = {"a": ["1.50", "?"], "b": ["true", None], "id": [None, "12345678901234567890123"]}
    assert read(tmp_path, lines, "t.jsonl").to_pydict() == expected
    with pytest.raises(InputError, match="line 4: this is not JSON"):
        read(tmp_path, lines + '{"a": 1', "t.jsonl")


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "parquet", "arrow", "jsonl"])
def test_a_table_that_would_not_fit_is_refused_with_the_memory_that_it_needs(tmp_path, ending):
    path = str(save_as(houses(5000), tmp_path / f"table.{ending}"))
    with pytest.raises(InputError, match=r"7 columns, for which this would need about 0\.00\d+ GB"):
        read_table(path, memory_gb=0.001)
    assert len(read_table(path, memory_gb=0.01)) == 5000


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "is empty"),
        (CLEAN + "a,b,c\n", "line 4: 3 cells where the header has 2"),
        (CLEAN + "Total\n", "line 4: 1 cell"),
        ("A title\n\n" + CLEAN + '"two\nlines",1\nshort\n' + CLEAN, "line 8: 1 cell"),
        pytest.param(b"a,b\n" + b"x,1\n" * 2**21 + b"\xf6,2\n", "data.encoding=cp1252", id="a late Windows byte"),
        ("a;b\n1.234;x\n999;y\n", r"'1.234' \(column 'a', data row 1\).*data.decimal=,"),
        ('a,b\n5,x\n"1,234",y\n', r"'1,234' \(column 'a', data row 2\).*data.thousands=,"),
        ('w,tags\n1.200,"1,2"\n', "decimal point, such as '1.200'.*data.categorical"),
        ('a,b,c\n1,"Weird Al,2\n3,x,4\n5,vinyl 12",6\n', "data row 1: a quote in column 'b'.*data.quotes=false"),
        (CLEAN + "\ufeff" + CLEAN, "data row 3: the header comes again"),
        ("a;b\n1.5;2,5\n", "decimal point, such as '1.5'.*decimal comma, such as '2,5'"),
        ("a,b,a\n1,2,3\n", "2 columns named 'a'"),
        ('a,b\n1,"open\n2,3\n4,5\n', "never closed"),
    ],
)
def test_a_file_that_cannot_be_trusted_gets_the_cause_and_the_remedy(tmp_path, content, expected):
    with pytest.raises(InputError, match=expected):
        read(tmp_path, content)


def test_a_damaged_or_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"table\.parquet cannot be read"):
        read(tmp_path, b"PAR1 cut off", "table.parquet")
    with pytest.raises(InputError, match="There is no file"):
        read_table(str(tmp_path / "none.csv"))


@given(st.lists(st.text("ab ,;\"\n'é", max_size=6), min_size=1, max_size=8))
def test_any_text_survives_a_round_trip(tmp_path_factory, cells):
    path = str(tmp_path_factory.mktemp("trip") / "table.csv")
    table = pa.table({"number": [str(place) for place in range(len(cells))], "text": cells})
    Export(path).write(table)
    assert read_table(path, quotes=True).to_pylist() == table.to_pylist()


def test_csv_output_escapes_only_formulas_and_prints_their_count(tmp_path, capsys):
    formulas = [
        "=1+1",
        " =A1",
        "\t=x",
        "@SUM(A1:A9)",
        "-2+3",
        "+1-555-0100",
        "-A1*B1",
        "+cmd|' /C calc'!A0",
        "-Sheet2!A1",
    ]
    plain = [
        "-ve",
        "+ve",
        "@bob",
        "@bob_2",
        "@ann-marie",
        "-5",
        "-1e+5",
        "+1 up",
        "+/-",
        "++",
        "-",
        "=",
        "a=b",
        "plain",
    ]
    Export(str(tmp_path / "out.csv")).write(pa.table({"=a": formulas + plain, "-b": [-1] * len(formulas + plain)}))
    written = read_table(str(tmp_path / "out.csv"), others="label")
    assert written.column_names == ["'=a", "-b"]
    assert written["'=a"].to_pylist() == [f"'{cell}" for cell in formulas] + plain
    assert f"Escaped {len(formulas) + 1} cells in out.csv" in capsys.readouterr().err
    Export(str(tmp_path / "out.csv")).write(pa.table({"a": [*plain, None]}))
    assert not capsys.readouterr().err


def build_csv(words, header="town"):
    return f"{header},size\n" + "".join(f"{words[row % len(words)]},{row * 1.37:.2f}\n" for row in range(300))


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (build_csv(["Москва", "Казань"]), "cp1251"),
        (build_csv(["да", "нет"]), "cp1251"),
        (build_csv(["Bonn"], header="город"), "cp1251"),
        (build_csv(["Bonn"] * 299 + ["Москва"]), "cp1251"),
        (build_csv(["Αθήνα", "Πάτρα"]), "cp1253"),
        (build_csv(["東京", "大阪", "さいたま"]), "cp932"),
    ],
    ids=range(6),
)
def test_a_non_western_code_page_is_refused_until_it_is_named(tmp_path, content, encoding):
    with pytest.raises(InputError, match=r"data\.encoding=.*cp1251"):
        read(tmp_path, content.encode(encoding))
    assert read(tmp_path, content.encode(encoding), encoding=encoding).equals(read(tmp_path, content))


@pytest.mark.parametrize(
    "word", ["Genève", "café", "£5", "5 €", "°C", "µg", "Niño", "Århus", "São Paulo", "à 5 £ ± ½", "þú", "£££"]
)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_western_text_needs_no_encoding(tmp_path, word, encoding):
    assert read(tmp_path, build_csv([word]).encode(encoding))["town"][0].as_py() == word


def test_a_model_that_was_trained_on_cp1252_reads_new_files_as_cp1252(tmp_path):
    content = build_csv(["Москва"]).encode("cp1251")
    assert read(tmp_path, content, like={"encoding": "windows-1252"})["town"][0].as_py() == "Ìîñêâà"
