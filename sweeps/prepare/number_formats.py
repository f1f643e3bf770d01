"""Numbers as they are formatted: with separators, with other signs, and as amounts such as $1,200.50 or 12%.

Readers leave amounts as text, because ledgers hold the hashes of that text.
"""

import re
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..records import Array

SPACES = "'\u2019 \u00a0\u202f"
_UNIT = r"[A-Z]{0,2}\p{Sc}|%"
_DIGITS = r"[\d.,'\p{Zs}\x{2019}]*\d"
_SIGNS = r"[(+\-\x{2212}\p{Zs}]*"
_AMOUNT = rf"^{_SIGNS}(({_UNIT}){_SIGNS}{_DIGITS}|{_DIGITS}\)?\p{{Zs}}*({_UNIT}))[)-]?$"
# Currencies that are usually written with a decimal point.
_POINT_CURRENCIES = ("$", "US$", "£", "¥", "₹", "₩")


@dataclass(frozen=True)
class Style:
    decimal: str
    thousands: str = ""  # any of these
    is_given: bool = False

    @property
    def pattern(self) -> str:
        marks = "|".join(re.escape(mark) if mark.isascii() else mark for mark in self.thousands)
        # India groups by two, but for the last three digits.
        lakhs = r"[1-9]\d?(,\d\d)+,\d{3}|" * ("," in self.thousands)
        whole = rf"({lakhs}[1-9]\d{{0,2}}(({marks})\d{{3}})+|\d*)" if marks else r"\d*"
        return rf"^\s*[+-]?{whole}({re.escape(self.decimal)}\d*)?([eE][+-]?\d+)?\s*$"

    def fits(self, cells: pa.Array) -> pa.Array:
        return pc.and_(pc.match_substring_regex(cells, self.pattern), pc.match_substring_regex(cells, r"\d"))

    def plain(self, cells: pa.Array) -> pa.Array:
        """The numbers among the cells, rewritten with a decimal point and no separators."""
        plain = cells
        for mark in self.thousands:
            plain = pc.replace_substring(plain, mark, "")
        if self.decimal == ".":
            return pc.if_else(self.fits(cells), plain, cells) if self.thousands else cells
        # Where the point is not the decimal mark, 1.5 must not pass for a number.
        marked = pc.replace_substring_regex(cells, r"^\s*([+-]?\d*\.\d+)\s*$", r"\1 (not in data.decimal's style)")
        return pc.if_else(self.fits(cells), pc.replace_substring(plain, self.decimal, "."), marked)


POINT_STYLE, COMMA_STYLE = Style(".", "," + SPACES), Style(",", "." + SPACES)


def with_plain_signs(cells: pa.Array) -> pa.Array:
    """Typesetters write a longer sign, accountants brackets, and some ledgers put the sign last.

    A spreadsheet's errors and a database's nulls become blanks.
    """
    cells = pc.replace_substring_regex(cells, r"^\s*(#[A-Z/0]+[!?]|\\N|<NA>)\s*$", "")
    digits = r"([\d.,'\p{Zs}\x{2019}]*\d)"
    return pc.replace_substring_regex(cells, rf"^\s*(?:\x{{2212}}(.+)|\({digits}\)|{digits}-)\s*$", r"-\1\2\3")


class AmountFormat(TypedDict):
    unit: str  # a currency sign, or %
    decimal: str


def is_amount(cells: pa.Array) -> Array:
    return np.asarray(pc.match_substring_regex(cells, _AMOUNT))


def parse_amounts(cells: pa.Array, amount_format: AmountFormat) -> Array:
    """The number in each cell, where the unit is optional; NaN for any other text. 12% is 12."""
    style = POINT_STYLE if amount_format["decimal"] == "." else COMMA_STYLE
    bare = pc.replace_substring_regex(cells, rf"\p{{Zs}}*\Q{amount_format['unit']}\E\p{{Zs}}*", "", max_replacements=1)
    # Accounting formats write zero as "$ -".
    bare = with_plain_signs(pc.if_else(pc.and_(pc.equal(bare, "-"), pc.not_equal(cells, "-")), "0", bare))
    return np.asarray(pc.utf8_trim_whitespace(pc.if_else(style.fits(bare), style.plain(bare), None)).cast(pa.float64()))


def infer_format(name: str, amounts: pa.Array, decimal: str | None) -> AmountFormat | None:
    """Of cells that satisfy `is_amount`; None if their units differ. `decimal` decides where the cells do not."""
    units = pc.unique(pc.extract_regex(amounts, f"(?P<unit>{_UNIT})").field("unit")).to_pylist()
    if len(units) != 1:
        return None
    formats = {mark: AmountFormat(unit=units[0], decimal=mark) for mark in ".,"}
    values = {mark: parse_amounts(amounts, amount_format) for mark, amount_format in formats.items()}
    failure_counts = {mark: int(np.isnan(values[mark]).sum()) for mark in formats}
    if failure_counts["."] != failure_counts[","]:
        return formats[min(failure_counts, key=failure_counts.__getitem__)]
    differs = np.nan_to_num(values["."]) != np.nan_to_num(values[","])
    if decimal or not differs.any():
        return formats[decimal or "."]
    example = amounts[int(differs.argmax())].as_py()
    # $1.299 is a fraction unless $950 is beside it. $1,299 is in thousands, but 1,299% may be either.
    is_fraction = "." in example and (units[0] == "%" or (units[0] in _POINT_CURRENCIES and differs.all()))
    if is_fraction or ("," in example and units[0] in _POINT_CURRENCIES):
        return formats["."]
    raise InputError(
        f"Column '{name}': the mark in {example!r} may be the decimal mark or a thousands separator, and no other "
        "cell decides. Set data.decimal=. data.thousands=, or data.decimal=, data.thousands=."
    )
