"""Dates as people write them, and what a model is given of them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..records import Array
from .centuries import infer_last_year, move_into_window
from .values import NO_NUMBER, as_text

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
LOOKS_LIKE_A_DATE = (
    rf"(?i)^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d{{4}}-\d\d|\d\d?[-/.]\d\d?[-/.](\d\d|\d{{4}})"
    rf"|\d\d?[-/. ]+{_MONTH}[-/., ]+\d{{2,4}}|{_MONTH}[-/. ]+(\d\d?[-/, ]+)?\d{{4}})($|,?[T ]+\d\d?:)"
)
# Short years come first, since %Y would take 99 for the year 99.
_YEAR_FIRST = ("%Y/%m/%d", "%Y/%m")
_EITHER_WAY = ("%d/%b/%y", "%d/%b/%Y", "%b/%d/%Y", "%b/%Y")
_BY_DAY_FIRST = {True: ("%d/%m/%y", "%d/%m/%Y", "%m/%Y"), False: ("%m/%d/%y", "%m/%d/%Y", "%m/%Y")}
_CLOCKS = ("", "/%H:%M", "/%H:%M:%S", "/%I:%M/%p", "/%I:%M:%S/%p")
_DAY_SECONDS, _YEAR_DAYS = 86_400, 365.2425
NUMBERS_A_DATE, WEEKDAYS, HOURS = 4, 8, 25  # a gap is a level too
# By offset in `Dates.numbers`: the days that training must span, or else a cycle is collinear with the time itself.
_MIN_SPAN_DAYS = {1: 0.75 * _YEAR_DAYS, 2: 0.75 * _YEAR_DAYS, 3: 45}


def get_unlearnable_cycles(span_days: float) -> list[int]:
    """The offsets in `Dates.numbers` of the cycles that a model could not tell from a trend."""
    return [offset for offset, min_span in _MIN_SPAN_DAYS.items() if span_days < min_span]


@dataclass(frozen=True)
class _Parsed:
    seconds: Array  # two-digit years are where strptime puts them
    has_short_year: Array

    def copy(self) -> "_Parsed":
        return _Parsed(self.seconds.copy(), self.has_short_year.copy())

    def resolve_centuries(self, name: str, last_year: int | None) -> tuple[Array, int]:
        """The seconds with each two-digit year in the 100 years up to `last_year`, which is inferred if it is None."""
        last_year = last_year or infer_last_year(name, self.seconds, self.has_short_year)
        return move_into_window(self.seconds, self.has_short_year, last_year), last_year


def readings(text: pa.Array, time_format: str | None) -> dict[bool, Array]:
    """By whether the day comes first: seconds since 1970 on the clock as it is written, NaN where there is no date."""
    return {first: parsed.resolve_centuries("", None)[0] for first, parsed in _parse_both(text, time_format).items()}


def _parse_both(text: pa.Array, time_format: str | None) -> dict[bool, _Parsed]:
    parsed = _Parsed(np.full(len(text), np.nan), np.zeros(len(text), bool))
    if time_format is not None:
        _parse(text, [time_format], parsed)
    clock = pc.replace_substring_regex(text, r"(:\d\d)([.,]\d+)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)?$", r"\1")
    if np.isnan(parsed.seconds).all() and pc.all(pc.match_substring_regex(clock, r"^\d{4}-\d\d-\d\d")).as_py():
        try:
            return dict.fromkeys((True, False), _Parsed(_seconds(clock.cast(pa.timestamp("s"))), parsed.has_short_year))
        except pa.ArrowInvalid:
            pass
    parts = pc.replace_substring_regex(pc.replace_substring_regex(clock, r"(\d)T(\d)", r"\1/\2"), r"[-./,\s]+", "/")
    year_first = pc.match_substring_regex(parts, r"^\d{4}/")
    _parse(pc.if_else(year_first, parts, None), _with_clocks(_YEAR_FIRST), parsed)
    _parse(pc.if_else(pc.match_substring_regex(parts, f"(?i){_MONTH}"), parts, None), _with_clocks(_EITHER_WAY), parsed)
    others = pc.if_else(year_first, None, parts)
    return {first: _parse(others, _with_clocks(dates), parsed.copy()) for first, dates in _BY_DAY_FIRST.items()}


def _with_clocks(dates: tuple[str, ...]) -> list[str]:
    return [date + clock for date in dates for clock in _CLOCKS]


def _parse(text: pa.Array, formats: list[str], parsed: _Parsed) -> _Parsed:
    """Fills in `parsed`. Cells may differ in their format, since spreadsheets leave the time out at midnight."""
    indices = np.flatnonzero(np.isnan(parsed.seconds) & np.asarray(text.is_valid()))
    for spelling in formats:
        if len(indices):
            parsed.seconds[indices] = _seconds(pc.strptime(text.take(indices), spelling, "s", error_is_null=True))
            is_parsed = ~np.isnan(parsed.seconds[indices])
            parsed.has_short_year[indices[is_parsed]] = "%y" in spelling or "%D" in spelling
            indices = indices[~is_parsed]
    return parsed


def _seconds(moments: pa.Array | pa.ChunkedArray) -> Array:
    return np.asarray(moments.cast(pa.int64()).cast(pa.float64(), safe=False).fill_null(np.nan))


def is_date_type(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_timestamp(column.type) or pa.types.is_date(column.type))


def ambiguous(subject: str, example: str) -> InputError:
    return InputError(
        f"{subject} {example!r}, which can be read with the day first or the month first, and no other date tells. "
        "Say which, with data.day_first=true or data.day_first=false, or give data.time_format=%d/%m/%Y"
    )


@dataclass(frozen=True)
class Dates:
    seconds: Array  # NaN where there is no date
    is_text: Array  # which cells hold something else
    day_first: bool | None  # None if that makes no difference
    last_year: int  # the latest that a two-digit year stands for

    @classmethod
    def of(
        cls,
        name: str,
        column: pa.ChunkedArray,
        rows: Array | None,
        day_first: bool | None,
        time_format: str | None,
        last_year: int | None = None,
    ) -> "Dates":
        """`rows` are the cells' places in their file, for messages. Without them, an ambiguous date is other text."""
        if is_date_type(column):
            local = pc.local_timestamp(column) if getattr(column.type, "tz", None) else column
            seconds, none = _seconds(local.cast(pa.timestamp("s"), safe=False)), np.zeros(len(column), bool)
            return cls(seconds, none, None, last_year or infer_last_year(name, seconds, none))
        cells = as_text(column).fill_null("").cast(pa.large_string()).combine_chunks().dictionary_encode()
        codes, parsed = cells.indices.to_numpy(), _parse_both(cells.dictionary, time_format)
        both = {first: reading.seconds for first, reading in parsed.items()}
        differ = np.nan_to_num(both[True], nan=0.5) != np.nan_to_num(both[False], nan=0.5)
        if day_first is None and differ.any():
            failures = {first: np.isnan(seconds).sum() for first, seconds in both.items()}
            if failures[True] == failures[False] and rows is None:
                both[False] = np.where(differ, np.nan, both[False])
            elif failures[True] == failures[False] and rows is not None:
                row = int(differ[codes].argmax())
                raise ambiguous(f"Column '{name}': data row {rows[row] + 1} has", cells[row].as_py())
            day_first = bool(failures[True] < failures[False])
        chosen = _Parsed(both[bool(day_first)], parsed[bool(day_first)].has_short_year)
        seconds, last_year = chosen.resolve_centuries(name, last_year)
        is_text = np.isnan(seconds) & ~np.asarray(pc.match_substring_regex(cells.dictionary, NO_NUMBER + "|^NaT$"))
        return cls(seconds[codes], is_text[codes], day_first, last_year)

    @property
    def has_clock(self) -> bool:
        hours = (self.seconds % _DAY_SECONDS // 3600)[~np.isnan(self.seconds)]
        return bool(len(hours) and np.ptp(hours))

    def numbers(self) -> Array:
        """The time itself, its place in the year as a point on a circle, and the day of the month."""
        days, known = self.seconds / _DAY_SECONDS, np.nan_to_num(self.seconds).astype("datetime64[s]")
        of_month = (known.astype("datetime64[D]") - known.astype("datetime64[M]")).astype(float) + 1
        angle = 2 * np.pi * days / _YEAR_DAYS
        return np.array([days, np.sin(angle), np.cos(angle), np.where(np.isnan(days), np.nan, of_month)])

    def categories(self, with_hour: bool) -> list[pa.DictionaryArray]:
        """The weekday, from Monday on, and the hour."""
        parts = [((self.seconds // _DAY_SECONDS + 3) % 7, WEEKDAYS), (self.seconds // 3600 % 24, HOURS)]
        return [
            pa.DictionaryArray.from_arrays(
                np.nan_to_num(values, nan=levels - 1).astype(np.int32),
                pa.array([*map(str, range(levels - 1)), ""], pa.large_string()),
            )
            for values, levels in parts[: 1 + with_hour]
        ]
