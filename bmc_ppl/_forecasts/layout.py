"""The columns of a long table of forecasts, and the values in them that name a task."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

OPTIONAL = ("output_type", "output_type_id")
ORIGINS = ("reference_date", "origin_date", "forecast_date")


@dataclass(frozen=True)
class Layout:
    """What each column is called. ``columns`` are the forecasts' own, in their order.

    ``library`` is that of the first forecasts' frame, and ``days`` are its columns of dates without a time.
    """

    time: str
    origin: str | None
    horizon: str | None
    model_id: str
    output_type: str
    output_type_id: str
    value: str
    outcome: str
    columns: tuple[str, ...] = ()
    library: str = "pandas"
    days: tuple[str, ...] = ()

    def of(self, forecasts: pd.DataFrame, given: Any) -> Self:
        """With the columns that these forecasts have. ``given`` is the user's frame of them."""
        for argument in ("model_id", "value", "time", "origin", "horizon", *OPTIONAL):
            column = getattr(self, argument)
            if column not in (None, *forecasts) and not (argument in OPTIONAL and column == argument):
                raise ValueError(
                    f"`forecasts` has no column {column!r}. Name one of {list(forecasts)} as `{argument}`."
                )
        origin = self.origin or next(
            (name for name in ORIGINS if name in forecasts and name != self.time), None
        )
        horizon = self.horizon or ("horizon" if "horizon" in forecasts else None)
        found = replace(self, origin=origin, horizon=horizon, columns=tuple(forecasts))
        if given is forecasts:
            return found
        frame = nw.from_native(given, eager_only=True)
        days = tuple(name for name, dtype in frame.schema.items() if dtype == nw.Date)
        return replace(found, library=frame.implementation.value, days=days)

    def like(self, forecasts: pd.DataFrame) -> Self:
        """For later forecasts, whose tasks must be named by the same columns."""
        later = replace(self, columns=tuple(forecasts))
        if set(later.task) != set(self.task) or self.model_id not in forecasts or self.value not in forecasts:
            raise ValueError(
                f"`forecasts` has the columns {list(forecasts)}, but the first forecasts had "
                f"{list(self.columns)}."
            )
        return later

    @property
    def task(self) -> list[str]:
        others = (self.model_id, self.output_type, self.output_type_id, self.value, self.outcome)
        return [column for column in self.columns if column not in others]

    @property
    def series(self) -> list[str]:
        """The task's columns that say nothing of when."""
        return [c for c in self.task if c not in (self.time, self.origin, self.horizon, *ORIGINS)]

    def keys(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table's task columns in the form in which they are compared, with times parsed."""
        return pd.DataFrame(
            {
                column: _times(table[column]) if column in (self.time, self.origin) else _plain(table[column])
                for column in self.task
                if column in table
            },
            index=table.index,
        )

    def read_predictions(self, predictions: Any) -> pd.DataFrame:
        """What `long` gave, even after a trip through a CSV file, with its times and levels parsed."""
        table = as_frame(predictions, "predictions").reset_index(drop=True)
        needed = [*self.task, self.output_type_id, self.value]
        if self.model_id in table or any(column not in table for column in needed):
            raise ValueError(
                f"`predictions` must be from the pool's `predict` or `backtest`, with the columns {needed} "
                f"and no {self.model_id!r}, but has {list(table)}."
            )
        return self.keys(table).assign(**{name: numbers(table[name], "predictions") for name in needed[-2:]})

    def native(self, tasks: pd.DataFrame) -> Any:
        """Tasks in the kind of frame that the first forecasts came in."""
        if self.library == "pandas":
            return tasks
        tasks = self._whole_horizons(tasks)
        tasks = tasks.assign(**{c: pd.to_datetime(tasks[c]).dt.date for c in self.days if c in tasks})
        cells = tasks.astype(object).where(tasks.notna(), None).to_dict("list")
        return nw.from_dict(cells, backend=nw.Implementation(self.library)).to_native()  # type: ignore[arg-type]

    def long(self, tasks: Any, rows: NDArray, levels: NDArray, quantiles: NDArray) -> Any:
        """The (rows, levels) quantiles beside those rows of ``tasks``, in a frame of its own kind."""
        frame = nw.maybe_reset_index(nw.from_native(tasks, eager_only=True).select(self.task)[rows])
        if isinstance(tasks, pd.DataFrame):
            frame = nw.from_native(self._whole_horizons(frame.to_native()), eager_only=True)
        frame = nw.maybe_reset_index(frame[np.arange(len(rows)).repeat(len(levels))])
        added = {self.output_type_id: np.tile(levels, len(rows)), self.value: quantiles.ravel()}
        frame = frame.with_columns(
            nw.lit("quantile").alias(self.output_type),
            *(nw.new_series(name, values, backend=frame.implementation) for name, values in added.items()),
        )
        columns = dict.fromkeys([*self.columns, self.output_type_id])
        return frame.select([column for column in columns if column in frame.columns]).to_native()

    def _whole_horizons(self, tasks: pd.DataFrame) -> pd.DataFrame:
        """One row without a horizon makes pandas read them all as floats, and a hub refuses "1.0"."""
        steps = tasks.get(self.horizon)
        if steps is None or steps.dtype.kind != "f" or (steps.dropna() % 1 != 0).any():
            return tasks
        return tasks.astype({self.horizon: "Int64" if steps.hasnans else "int64"})


def as_frame(table: Any, argument: str) -> pd.DataFrame:
    """As pandas. Other libraries' text becomes categories, which take little memory and no PyArrow."""
    if isinstance(table, pd.DataFrame):
        if table.columns.has_duplicates:
            raise ValueError(
                f"`{argument}` has two columns named {table.columns[table.columns.duplicated()][0]!r}."
            )
        return table
    if not nw.dependencies.is_into_dataframe(table):
        raise TypeError(f"`{argument}` must be a pandas or Polars data frame, not a {type(table).__name__}.")
    return pd.DataFrame({column.name: _as_pandas(column) for column in nw.from_native(table).iter_columns()})


def _as_pandas(column: nw.Series) -> Any:
    if column.dtype not in (nw.String, nw.Categorical, nw.Enum):
        return column.to_numpy()
    text = column.cast(nw.String)
    names = text.drop_nulls().unique().sort().to_list()
    codes = text.replace_strict(names, range(len(names)), return_dtype=nw.Int32).fill_null(-1)
    return pd.Categorical.from_codes(codes.to_numpy(), pd.Index(names, dtype=str))


def row_codes(table: pd.DataFrame) -> NDArray:
    """Equal rows get equal codes, counted from 0 in order of appearance. A gap is a value like any other."""
    codes, size = np.zeros(len(table), dtype=np.int64), 1
    for _, column in table.items():
        own, values = pd.factorize(column)
        if size * (len(values) + 1) >= 2**62:
            codes, size = pd.factorize(codes)[0], len(table)
        codes, size = codes * (len(values) + 1) + own + 1, size * (len(values) + 1)
    return pd.factorize(codes)[0]


def first_rows(codes: NDArray) -> NDArray:
    """Where each of `row_codes` first appears."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def find_rows(among: pd.DataFrame, rows: pd.DataFrame) -> NDArray:
    """The position of each row's first equal in ``among``, or -1."""
    both = pd.concat([among, rows[among.columns]], ignore_index=True) if len(among) and len(rows) else None
    if both is None:
        return np.full(len(rows), -1)
    codes = row_codes(both)
    found = first_rows(codes)[codes[len(among) :]]
    return np.where(found < len(among), found, -1)


def check_kinds(ours: pd.DataFrame, theirs: pd.DataFrame, argument: str) -> None:
    """Refuse a column that is text on one side and numbers or dates on the other, since none could match."""
    for column in theirs:
        first, second = ours[column].dropna(), theirs[column].dropna()
        if len(first) and len(second) and _kind(first) != _kind(second):
            raise ValueError(
                f"Column {column!r} holds {_kind(second)} in `{argument}`, such as {some(second)}, "
                f"which match no task: the forecasts have {_kind(first)}, such as {some(first)}. Give "
                f"both the same type, as with `pd.read_csv(..., dtype={{{column!r}: str}})`."
            )


def some(values: Iterable[Any], most: int = 4) -> str:
    distinct = pd.Series(values).drop_duplicates().tolist()
    shown = ", ".join(_shown(value) for value in distinct[:most])
    return shown + (f" and {len(distinct) - most:,} more" if len(distinct) > most else "")


def described(rows: pd.DataFrame, most: int = 3) -> str:
    """A few rows, for an error."""
    records = rows.iloc[:most].to_dict("records")
    lines = [", ".join(f"{name}={_shown(cell)}" for name, cell in row.items()) for row in records]
    more = [f"and {len(rows) - most:,} more"] if len(rows) > most else []
    return "".join(f"\n  {line}" for line in lines + more)


def numbers(column: pd.Series, argument: str) -> NDArray:
    """As floats, from text too. A gap is NaN."""
    if column.dtype.kind in "iufb":
        return column.to_numpy(dtype=float, na_value=np.nan)
    codes, distinct = pd.factorize(column)
    text = pd.Series(np.asarray(distinct, dtype=object))
    parsed = pd.to_numeric(text, errors="coerce")
    if (bad := parsed.isna() & ~text.isin(["NA", "", "nan", "NaN"])).any():
        raise ValueError(
            f"Column {column.name!r} of `{argument}` must hold numbers, but has {some(text[bad])}."
        )
    return np.r_[parsed.to_numpy(dtype=float), np.nan][codes]


def times_as_floats(times: pd.Series) -> NDArray:
    """Parsed times as floats. A gap is NaN."""
    if times.dtype.kind == "M":
        times = (times - pd.Timestamp(0)) / pd.Timedelta(days=1)
    return times.to_numpy(dtype=float, na_value=np.nan)


def _shown(value: Any) -> str:
    return str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else repr(value)


def _kind(values: pd.Series) -> str:
    if values.dtype.kind in "iufbM":
        return "dates" if values.dtype.kind == "M" else "numbers"
    return "text"


def _plain(column: pd.Series) -> pd.Series:
    values = column.astype(object).where(column.notna(), np.nan).infer_objects()
    # `pd.read_csv` reads "01" as 1 in a file, or a part of a long one, that has no text in that column.
    if values.dtype == object and len({isinstance(value, str) for value in values.dropna().unique()}) > 1:
        text = values.map(lambda value: isinstance(value, str))
        raise ValueError(
            f"Column {column.name!r} mixes text, such as {some(values[text])}, with "
            f"{some(values[~text].dropna())}. Read every file with `dtype={{{column.name!r}: str}}`."
        )
    return values


def _times(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype == object:
        column = column.astype(object).infer_objects()
    if column.dtype.kind in "iuf":
        return column
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind != "M":
        column = column.mask(column.isin(["NA", ""]))
        if column.notna().any() and column.dropna().astype(str).str.fullmatch(r"-?\d+(\.\d+)?").all():
            return pd.to_numeric(column)
    times = pd.to_datetime(column, format="ISO8601", utc=True, errors="coerce")
    if (bad := times.isna() & column.notna()).any():
        raise ValueError(
            f"Column {column.name!r} must hold numbers, dates, or text such as '2024-01-06', but has "
            f"{some(column[bad])}. Convert it with `pd.to_datetime`."
        )
    return times.dt.tz_localize(None).dt.as_unit("us")
