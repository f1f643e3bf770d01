"""Two-digit years. Those of one column lie in a window of 100 years, which training chooses and the model stores."""

import datetime
import re

import numpy as np

from ..records import Array

# strptime's window, which the models of formats 1 to 3 use.
STRPTIME_LAST_YEAR = 2068
_BIRTH_NAME = re.compile(r"(?i)birth|born|geburt|naissance|nacimiento|(^|[\W_])dob($|[\W_])")
# Years run on into the future while they are at most this far apart.
_MAX_GAP_YEARS = 5
# How far ahead such a run may end: if it continues the last few years, and if it starts in the future.
_MAX_CONTINUED_YEARS, _MAX_DETACHED_YEARS = 40, 15
# How far past the latest training year the window may reach, for new rows.
_MARGIN_YEARS = 20


def get_current_year() -> int:
    return datetime.date.today().year


def infer_last_year(name: str, seconds: Array, has_short_year: Array) -> int:
    """The last year of the window for the column `name`. Two-digit years are in the past unless they run on."""
    current_year, is_date = get_current_year(), ~np.isnan(seconds)
    if _BIRTH_NAME.search(name) or not is_date.any():
        return current_year
    if (is_short := is_date & has_short_year).any():
        years = np.unique(_get_years(seconds[is_short]))
        years = _wrap_years(years, _get_last_future_year(years, current_year))
    else:  # new rows may have two digits all the same. Placeholders such as 9999-12-31 must not move the window.
        years = _get_years(seconds[is_date]).clip(current_year - 150, current_year + 70)
    earliest, latest = int(years.min()), int(years.max())
    margin = min(_MARGIN_YEARS, (earliest + 99 - latest) // 2)
    return max(latest, min(earliest + 99, max(current_year, latest + margin)))


def move_into_window(seconds: Array, has_short_year: Array, last_year: int) -> Array:
    indices = np.flatnonzero(has_short_year & ~np.isnan(seconds))
    years, months = _get_years(seconds[indices]), seconds[indices].astype("datetime64[s]").astype("datetime64[M]")
    moved_months: Array = months + (12 * (_wrap_years(years, last_year) - years)).astype("timedelta64[M]")
    moved = seconds.copy()
    moved[indices] += (moved_months.astype("datetime64[s]") - months.astype("datetime64[s]")).astype(np.float64)
    return moved


def _get_last_future_year(years: Array, current_year: int) -> int:
    """The end of the run of `years` that follows `current_year`, or `current_year` if there is no plausible one."""
    last_year = current_year
    for year in np.sort(_wrap_years(years, current_year + 100)).tolist():
        if year - last_year <= _MAX_GAP_YEARS:
            last_year = year
    is_continued = _wrap_years(years, current_year).max() >= current_year - _MAX_GAP_YEARS
    max_years = _MAX_CONTINUED_YEARS if is_continued else _MAX_DETACHED_YEARS
    return last_year if last_year <= current_year + max_years else current_year


def _get_years(seconds: Array) -> Array:
    return np.asarray(seconds.astype("datetime64[s]").astype("datetime64[Y]").astype(np.int64) + 1970)


def _wrap_years(years: Array, last_year: int) -> Array:
    return np.asarray(last_year - (last_year - years) % 100)
