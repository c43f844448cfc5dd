"""Dates and durations, as days. pandas parses text; the patterns here keep it from guessing."""

import re
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .cells import Cells, sample

type Order = Literal["day first", "month first"]

DAY = np.timedelta64(1, "D")
YEAR = r"(?:1[6-9]\d\d|2[0-2]\d\d|9999)"
MONTH = r"(?:0?[1-9]|1[0-2])"
NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
NTH = r"\d\d?(?:st|nd|rd|th)?"
CLOCK = r"(?:[T ,]+\d\d?:\d\d.*)?"
# Dates that can be read in only one way.
CLEAR_DATE = re.compile(
    rf"{YEAR}[-/.]\d\d?[-/.]\d\d?{CLOCK}|{YEAR}[-/](?:0[1-9]|1[0-2])|{MONTH}/{YEAR}"
    rf"|(?:[a-z]{{3,6}}(?:day)?,? )?(?:(?:{NTH}[- /]?)?{NAME}|{NAME} {NTH}),?[- /]?{YEAR}{CLOCK}",
    re.IGNORECASE,
)
QUARTER = re.compile(rf"{YEAR}-?Q[1-4]")
YEAR_LAST = re.compile(rf"([0-3]?\d)[-/.]([0-3]?\d)[-/.]({YEAR})({CLOCK})")
# Neither the century nor which number is the year can be told from these.
SHORT_YEAR = re.compile(rf"(?:[0-3]?\d/[0-3]?\d/\d\d|\d\d?[- ]{NAME}[- ]\d\d){CLOCK}", re.IGNORECASE)
# These may also be labels, if they are few.
PERHAPS_DATE = re.compile(
    rf"[0-3]\d([-.])[0-3]\d\1\d\d{CLOCK}|{NAME}[- ]\d\d?|\d\d?[- ]{NAME}|{YEAR}-?W\d\d|Q[1-4][- ]{YEAR}"
    rf"|{YEAR}年.*|{YEAR}-\d\d-\d\d/{YEAR}-\d\d-\d\d",
    re.IGNORECASE,
)
DURATION = re.compile(r"(?:-?\d+ days?,? \+?)?\d+:[0-5]\d(?::[0-5]\d)?(?:\.\d+)?(?:\s?[AP]M)?", re.IGNORECASE)
PATTERNS = (CLEAR_DATE, QUARTER, YEAR_LAST, SHORT_YEAR, PERHAPS_DATE, DURATION)
HOUR_AND_MINUTE = re.compile(r"(?:[01]?\d|2[0-3]):\d\d")
ZONE = re.compile(r":\d\d(?:\.\d+)?(?: ?[AP]M)? ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$")
ADVICE = "Convert the column with `pd.to_datetime(..., format=...)`."
OR_LABELS = "If it holds labels, use `.astype('category')`."


def holds_dates(cells: Cells) -> bool:
    """Whether text is meant as dates, though `read_dates` may refuse some of it."""
    dates = _matching(cells, CLEAR_DATE, QUARTER, YEAR_LAST, SHORT_YEAR)
    if dates.all():
        return True
    alike = dates | _matching(cells, PERHAPS_DATE)
    if cells.measured(alike):
        cells.refuse(dates.argmin(), f"which is no clear date, in a column of dates. {ADVICE} {OR_LABELS}")
    return False


def date_order(cells: Cells) -> Order | None:
    """The one order of day and month that fits a column of dates like 25/12/2021, if it has any."""
    matches = [YEAR_LAST.fullmatch(text) for text in cells.texts]
    if not any(matches):
        return None
    if None in matches:
        cells.refuse(matches.index(None), f"but its other dates are written in another way. {ADVICE}")
    first, second = np.array([(int(match[1]), int(match[2])) for match in matches if match]).T
    if first.max() > 12:
        return "day first"
    if second.max() > 12:
        return "month first"
    if (first != second).any():
        cells.refuse(np.argmax(first != second), f"and no row tells whether the day comes first. {ADVICE}")
    return None


def read_dates(cells: Cells, order: Order | None) -> NDArray[np.float64]:
    """Days since 1970 in UTC, from text without gap markers."""

    def year_first(match: re.Match[str]) -> str:
        month, day = (match[2], match[1]) if order == "day first" else (match[1], match[2])
        if int(month) > 12:
            fault = f"but its dates have the {order}." if order else "which is not a date."
            cells.refuse(cells.texts.index(match[0]), f"{fault} {ADVICE}")
        return f"{match[3]}-{month:0>2}-{day:0>2}{match[4]}"

    texts = np.array(
        [year_first(match) if (match := YEAR_LAST.fullmatch(text)) else text for text in cells.texts], object
    )
    days = as_days(pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce"))
    if rest := [place for place in np.flatnonzero(np.isnan(days)) if QUARTER.fullmatch(texts[place])]:
        days[rest] = as_days(pd.PeriodIndex(texts[rest], freq="Q").start_time)
    # This parser is slow, and would make a date of nearly anything.
    if rest := [place for place in np.flatnonzero(np.isnan(days)) if CLEAR_DATE.fullmatch(texts[place])]:
        days[rest] = as_days(pd.to_datetime(texts[rest], format="mixed", utc=True, errors="coerce"))
    if np.isnan(days).any():
        cells.refuse(np.isnan(days).argmax(), f"which is no clear date, in a column of dates. {ADVICE}")
    return cells.by_row(days)


def as_days(moments: Any) -> NDArray[np.float64]:
    """Days since 1970, from pandas' dates in UTC."""
    return (moments.array.tz_localize(None).to_numpy() - np.datetime64(0, "D")) / DAY


def written_zone(cells: Cells) -> str | None:
    """An offset from UTC that the dates carry, if any."""
    zones = {match[1] if (match := ZONE.search(text)) else None: text for text in sample(cells.texts)}
    offsets = [zone for zone in zones if zone and zone.strip("+-:0") not in ("", "Z", "UTC", "GMT")]
    if offsets and None in zones:
        fault = "with no time zone, though other rows have one. Give every row its zone."
        cells.refuse(cells.texts.index(zones[None]), fault)
    return offsets[0] if offsets else "UTC" if any(zones) else None


def holds_durations(cells: Cells) -> bool:
    """Whether text is durations or times of day."""
    alike, short = _matching(cells, DURATION), _matching(cells, HOUR_AND_MINUTE)
    if short.all():
        return max(map(len, cells.texts)) > 4 or cells.measured(alike)  # "1:10" may be a ratio.
    # "45:30" is minutes and seconds. So may "10:30" be, beside "1:02:10".
    clear = alike & [text.count(":") == 2 or text[-1] in "Mm" for text in cells.texts]
    if not clear.all() and cells.measured(alike):
        place = alike.argmin() if not alike.all() else clear.argmin()
        cells.refuse(place, f"in a column of times. Write them all as hours:minutes:seconds. {OR_LABELS}")
    return bool(clear.all())


def read_durations(cells: Cells) -> NDArray[np.float64]:
    """Days, from text without gap markers. A time of day is the time since midnight."""
    texts = np.array(
        [f"{text}:00" if HOUR_AND_MINUTE.fullmatch(text) else text for text in cells.texts], object
    )
    days = pd.to_timedelta(texts, errors="coerce").to_numpy() / DAY
    days[[text.isdigit() for text in texts]] = np.nan  # pandas would read nanoseconds.
    if halves := [place for place, text in enumerate(texts) if text.upper().endswith(("AM", "PM"))]:
        days[halves] = as_days(pd.to_datetime("1970-01-01 " + texts[halves], format="mixed", errors="coerce"))
    if np.isnan(days).any():
        cells.refuse(np.isnan(days).argmax(), "in a column of durations or times. Use `pd.to_timedelta`.")
    return cells.by_row(days)


def _matching(cells: Cells, *patterns: re.Pattern[str]) -> NDArray[np.bool_]:
    found = np.zeros(len(cells.texts), dtype=bool)
    for pattern in patterns:
        rest = np.flatnonzero(~found)
        found[rest] = [pattern.fullmatch(cells.texts[place]) is not None for place in rest]
    return found
