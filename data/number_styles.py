"""Decimal commas and separated thousands. A file has one style, which its own numbers show."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from sweeps.errors import InputError
from sweeps.prepare.number_formats import COMMA_STYLE, POINT_STYLE, SPACES, Style, with_plain_signs
from sweeps.prepare.reading import Reading
from sweeps.prepare.values import NO_NUMBER

_SAMPLE_CELLS = 2000
_MOSTLY = 0.9


_FRACTION = Style(".", SPACES)  # what is assumed while no number shows a style


def holds_numbers(cells: pa.Array) -> bool:
    """In any style."""
    cells = pc.utf8_trim_whitespace(with_plain_signs(cells[:_SAMPLE_CELLS]))
    cells = cells.filter(pc.invert(pc.match_substring_regex(cells, NO_NUMBER)))
    return bool(not len(cells) or pc.mean(pc.or_(POINT_STYLE.fits(cells), COMMA_STYLE.fits(cells))).as_py() >= _MOSTLY)


def _marked(columns: list[tuple[str, pa.Array]], reading: Reading) -> Iterator[tuple[str, pa.Array, pa.Array]]:
    """Each column of numbers that has points or commas, with the rows of some such cells."""
    for name, cells in columns:
        if reading.role(name) in ("text", "value"):
            rows = pc.indices_nonzero(pc.or_(pc.match_substring(cells, "."), pc.match_substring(cells, ",")))
            if len(rows) and holds_numbers(cells):
                yield name, cells, rows[: max(100, 100 * _SAMPLE_CELLS // len(columns))]


def find_style(columns: list[tuple[str, pa.Array]], delimiter: str, path: str, reading: Reading) -> Style:
    """From the file's first rows."""
    if reading.given_decimal:
        return Style(reading.given_decimal, reading.thousands or "", True)
    examples: dict[Style | None, str] = {}  # of a cell that only this style reads, or that both do
    known = reading.like.get("decimal") if reading.like.get("delimiter") == delimiter else None
    for name, column, rows in _marked(columns, reading):
        cells = with_plain_signs(column.take(rows))
        point, comma = POINT_STYLE.fits(cells), COMMA_STYLE.fits(cells)
        either = pc.and_(point, comma)
        # 1.234 is a fraction, unless the file comes from where cells are parted by semicolons. 12 beside it is a hint.
        is_fraction = delimiter == "," or (delimiter != ";" and not _has_whole_numbers(column))
        if is_fraction or known == ".":
            has_comma = pc.match_substring(cells, ",")
            if delimiter == "," and not pc.any(has_comma).as_py() and pc.any(either).as_py():
                examples.setdefault(_FRACTION, _example(name, cells, rows, pc.index(either, True).as_py()))
            either = pc.and_(either, has_comma)
        for style, only in [
            (POINT_STYLE, pc.and_not(point, comma)),
            (COMMA_STYLE, pc.and_not(comma, point)),
            (None, either),
        ]:
            if style not in examples and (first := pc.index(only, True).as_py()) >= 0:
                examples[style] = _example(name, cells, rows, first)
    if COMMA_STYLE in examples and (with_point := examples.get(POINT_STYLE) or examples.get(_FRACTION)):
        raise InputError(
            f"{path} has numbers with a decimal point, such as {with_point}, and with a decimal comma, such as "
            f"{examples[COMMA_STYLE]}. Write them alike, or "
            "list a column that is no number in data.categorical; data.decimal decides for all."
        )
    if shown := next((style for style in (POINT_STYLE, COMMA_STYLE) if style in examples), None):
        return shown
    if known == ",":
        return COMMA_STYLE
    if None in examples:
        raise InputError(
            f"{path}: in {examples[None]} the mark may be the decimal one or separate thousands, and no other number "
            "tells. Say which: data.decimal=. data.thousands=, or data.decimal=, data.thousands=."
        )
    return _FRACTION


def _example(name: str, cells: pa.Array, rows: pa.Array, place: int) -> str:
    return f"{cells[place].as_py().strip()!r} (column '{name}', data row {rows[place].as_py() + 1})"


def _has_whole_numbers(cells: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells[:_SAMPLE_CELLS], r"^\s*-?[1-9]\d{0,2}\s*$")).as_py())
