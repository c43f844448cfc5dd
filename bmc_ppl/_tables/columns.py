"""One column of a user's table, as floats: numbers as they are, dates as days, categories as codes."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from . import quantities, times
from .cells import GAP_MARKERS, MANY_LEVELS, Cells, factorize, sample, spell, tidy
from .levels import Lookup, fold

# A column of more different values than this, none repeated, is taken for ids for good.
MOST_IDS = 10_000
NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
DATES = {"datetime64", "datetime", "date", "period"}
DURATIONS = {"timedelta64", "timedelta"}

type Kind = Literal["number", "date", "duration", "category", "empty"]


@dataclass(frozen=True)
class Column:
    """How to read a column. A category's code is its place in ``levels``; a new level is a gap.

    Attributes
    ----------
    unique
        No level has come twice. It is set only for a fit that goes on in batches.
    markers
        For numbers and times that came as text, the cells that stood for gaps. None if they did not.
    order, zone
        Whether dates in text had the day or the month first, and their time zone.
    verbatim
        Read as in format versions 1 and 2: levels match exactly, and pandas guesses how dates are written.
    """

    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    unique: bool = False
    markers: tuple[str, ...] | None = None
    order: times.Order | None = None
    zone: str | None = None
    verbatim: bool = False

    @property
    def ids(self) -> bool:
        many = self.unique and len(self.levels) > MANY_LEVELS
        return self.kind == "category" and (many or not self.levels)

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.levels)

    def read(self, values: pd.Series) -> NDArray[np.float64]:
        if self.kind == "category":
            return self._read_levels(values)
        if self.kind == "number" and isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
            return values.to_numpy(dtype=np.float64)
        if values.isna().all():
            return np.full(len(values), np.nan)
        if isinstance(values.dtype, pd.CategoricalDtype):
            values = values.astype(object)
        held = _kind(values)
        if self.kind == "empty":
            return Column().read(values) if held == "number" else np.full(len(values), np.nan)
        if held not in (self.kind, "category"):
            raise ValueError(
                f"Column {values.name!r} of X held {self.kind}s in `fit`, and now holds {held}s."
            )
        if self.kind == "date":
            return self._read_dates(values, text=held == "category")
        if self.kind == "duration":
            if held == "category":
                return times.read_durations(Cells.of(values).without(GAP_MARKERS))
            return pd.to_timedelta(values).to_numpy() / times.DAY
        try:
            return values.to_numpy(dtype=np.float64, na_value=np.nan)
        except (TypeError, ValueError):
            return quantities.read_numbers(Cells.of(values))

    def _read_levels(self, values: pd.Series) -> NDArray[np.float64]:
        if not self.levels:
            return np.full(len(values), np.nan)
        codes, distinct = factorize(values)
        if self.verbatim:
            known = [self.lookup.codes.get(spell(value), np.nan) for value in distinct.tolist()]
            return np.append(known, np.nan)[codes]
        return self.lookup.read(Cells(values.name, codes, tidy(distinct)), numeric=_are_numbers(distinct))

    def _read_dates(self, values: pd.Series, text: bool) -> NDArray[np.float64]:
        if text and not self.verbatim:
            cells = Cells.of(values).without(GAP_MARKERS)
            days, zone = (
                times.read_dates(cells, self.order or times.date_order(cells)),
                times.written_zone(cells),
            )
        else:
            if infer_dtype(values) == "period":
                values = values.astype("category").cat.rename_categories(lambda period: period.start_time)
            try:
                days, zone = times.as_days(pd.to_datetime(values, utc=True)), _zone(values)
            except (TypeError, ValueError) as error:
                raise ValueError(f"Column {values.name!r} of X must hold dates: {error}") from error
        zones = {zone, self.zone}
        if None in zones and zones - {None, "UTC"} and not self.verbatim and not np.isnan(days).all():
            then, now = (f"the time zone {name}" if name else "no time zone" for name in (self.zone, zone))
            raise ValueError(
                f"Column {values.name!r} of X had {then} in `fit`, and now has {now}. "
                "Make them agree with `.dt.tz_localize`."
            )
        return days

    def __getstate__(self) -> dict[str, Any]:
        """Defaults are left out, which keeps a wide table's file small."""
        changed = {field.name for field in fields(self) if getattr(self, field.name) != field.default}
        return {name: getattr(self, name) for name in ("verbatim", *sorted(changed))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"verbatim": True} | state)


def learn_column(values: pd.Series, keep_ids: bool = False) -> Column:
    """Decide from the training rows what a column holds.

    Text that spells dates, times or measurements is read as those, unless its dtype is ``category``.
    A column of unique ids gets no levels, so it is all gaps, unless ``keep_ids``.
    """
    if values.isna().all():
        return Column("empty")
    if (kind := _kind(values)) != "category":
        return Column(kind, zone=_zone(values) if kind == "date" else None)
    codes, distinct = factorize(values)
    declared, rows = isinstance(values.dtype, pd.CategoricalDtype), np.count_nonzero(codes >= 0)
    if not declared and _may_be_measurements(tidy(sample(distinct))):
        cells = Cells(values.name, codes, tidy(distinct))
        if column := _learn_measurements(cells):
            return column
    unique = len(distinct) == rows
    keeps = bool(unique and keep_ids and len(distinct) <= MOST_IDS)
    if unique and len(distinct) > MANY_LEVELS and not keeps:
        return Column("category")
    levels = dict.fromkeys(filter(None, tidy(values.cat.categories if declared and not keeps else distinct)))
    if not levels:
        return Column("empty")
    return Column("category", tuple(levels if declared and values.cat.ordered else sorted(levels)), keeps)


def extend_column(column: Column, values: pd.Series, revise: bool) -> Column:
    """The column after more rows. Levels keep their codes. Only with ``revise`` may its use change."""
    if column.kind == "empty":
        return learn_column(values, keep_ids=revise)
    if not column.levels:
        return column
    if column.ids and not revise:
        return Column("category")
    distinct = factorize(values)[1]
    texts = list(map(spell, distinct.tolist()) if column.verbatim else filter(None, tidy(distinct)))
    if _are_numbers(distinct) and not column.verbatim:
        texts = [text for text in texts if fold(text) not in column.lookup.folded]  # 1234 is "01234".
    levels = tuple(dict.fromkeys((*column.levels, *texts)))
    unique = bool(revise and column.unique and len(levels) == len(column.levels) + values.count())
    grown, declared = len(levels) > len(column.levels), isinstance(values.dtype, pd.CategoricalDtype)
    if grown and _are_numbers(distinct) and not column.verbatim and not any(column.lookup.numbered):
        column.read(values)  # Refuses codes for labels.
    if revise and grown and not declared and not column.verbatim and _may_be_measurements(sample(levels)):
        # The earlier rows' cells are gone, so the levels stand in for them, twice if they have repeated.
        rows = pd.concat(
            [values.astype(object), pd.Series(levels * (not unique) + column.levels, dtype=object)]
        )
        if anew := _learn_measurements(Cells.of(rows.rename(values.name))):
            return anew
    if unique and len(levels) > MOST_IDS:
        return Column("category")
    return replace(column, levels=levels, unique=unique) if grown or unique != column.unique else column


def _may_be_measurements(texts: Any) -> bool:
    """A quick look at a sample, which spares labels and ids the full one."""
    texts = [text for text in texts if text.lower() not in GAP_MARKERS]
    patterns = (*quantities.PATTERNS, *times.PATTERNS)
    return 3 * sum(any(pattern.fullmatch(text) for pattern in patterns) for text in texts) >= len(texts)


def _learn_measurements(given: Cells) -> Column | None:
    """How to read text that spells numbers, dates or times. None if it is labels."""
    cells = given.without(GAP_MARKERS)
    if not cells.texts:
        return Column("empty") if len(given.texts) == 1 and given.rows == len(given.codes) else None
    markers = () if cells is given else tuple(sorted(set(given.texts) - set(cells.texts)))
    if quantities.holds_numbers(cells, markers):
        return Column("number", markers=markers)
    if times.holds_dates(cells):
        return Column("date", markers=markers, order=times.date_order(cells), zone=times.written_zone(cells))
    return Column("duration", markers=markers) if times.holds_durations(cells) else None


def _kind(values: pd.Series) -> Kind:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return "category"
    present = values.dropna() if values.dtype == object else values
    inferred = infer_dtype(present)
    if inferred == "complex":
        raise ValueError(f"Complex data not supported, in column {values.name!r} of X.")
    if inferred in NUMBERS or values.dtype.kind in "biuf":
        return "number"
    if inferred in DATES or values.dtype.kind == "M":
        return "date"
    return "duration" if inferred in DURATIONS or values.dtype.kind == "m" else "category"


def _are_numbers(distinct: pd.Index) -> bool:
    return len(distinct) > 0 and isinstance(distinct[0], int | float | np.number | np.bool_)


def _zone(dates: pd.Series) -> str | None:
    """The time zone of the first date."""
    if isinstance(dates.dtype, np.dtype) and dates.dtype.kind == "M":
        return None
    zone = getattr(dates.iloc[dates.notna().argmax()], "tzinfo", None)
    return zone and ("UTC" if zone.utcoffset(None) == pd.Timedelta(0) else str(zone))
