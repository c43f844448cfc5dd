"""Read what happened, and match it to the tasks."""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .layout import (
    Layout,
    check_kinds,
    described,
    find_rows,
    first_rows,
    numbers,
    row_codes,
    some,
    times_as_floats,
)


def read_outcomes(frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """The task columns that the table has, parsed, and the outcome, which may be NaN."""
    for argument, column in {"outcome": layout.outcome, "time": layout.time}.items():
        if column not in frame:
            raise ValueError(
                f"`observed` has no column {column!r}, only {list(frame)}. Rename one, or give `{argument}`."
            )
    frame = frame.reset_index(drop=True)
    keys = layout.keys(frame)
    outcomes = keys.assign(**{layout.outcome: numbers(frame[layout.outcome], "observed")})
    outcomes = outcomes[keys[layout.time].notna()]
    if (infinite := np.isinf(outcomes[layout.outcome])).any():
        raise ValueError(f"These outcomes are infinite:{described(outcomes[infinite])}")
    if (repeated := outcomes.duplicated(list(keys), keep=False)).any():
        hint = "Keep the latest version of each, and only the target that is forecast"
        raise ValueError(
            f"`observed` has duplicate rows. "
            f"{hint}:{described(outcomes[repeated].sort_values(list(keys)), 4)}"
        )
    return outcomes.reset_index(drop=True)


def revised(old: pd.DataFrame | None, new: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Both, where a new outcome replaces an old one."""
    if old is None:
        return new
    if set(old) != set(new):
        raise ValueError(f"`observed` has the columns {list(new)}, but the earlier outcomes had {list(old)}.")
    keys = new.drop(columns=layout.outcome)
    check_kinds(old, keys, "observed")
    return pd.concat([old[find_rows(keys, old) < 0], new], ignore_index=True)


def match(tasks: pd.DataFrame, outcomes: pd.DataFrame | None, layout: Layout) -> NDArray:
    """Each task's outcome, or NaN. ``tasks`` are parsed."""
    if outcomes is None:
        return np.full(len(tasks), np.nan)
    found = find_rows(outcomes.drop(columns=layout.outcome), tasks)
    return np.r_[outcomes[layout.outcome].to_numpy(), np.nan][found]


def check_match(tasks: pd.DataFrame, outcomes: pd.DataFrame, layout: Layout) -> None:
    """Refuse outcomes that were meant for a task and miss it, or that could belong to several series.

    Outcomes of earlier or later times are expected. Those of a series that nobody forecasts get a warning.
    """
    keys = outcomes.drop(columns=layout.outcome)
    check_kinds(tasks, keys, "observed")
    tasks = tasks[tasks[layout.time].notna()]
    if tasks.empty:
        return
    shared = [column for column in layout.series if column in keys]
    for column in layout.series:
        if column not in keys and len(first_rows(row_codes(tasks[[*keys, column]]))) > len(
            first_rows(row_codes(tasks[list(keys)]))
        ):
            raise ValueError(
                f"One outcome would stand for several values of {column!r}: {some(tasks[column])}. Add that "
                "column to `observed`, or keep only one of its values in `forecasts`, or drop it if it "
                "names no task. If it holds horizons or levels, name it as `horizon` or `output_type_id`."
            )
    times, seen = tasks[layout.time], keys[layout.time]
    due, during = tasks[times.between(seen.min(), seen.max())], keys[seen.between(times.min(), times.max())]
    for column in (layout.time, *shared):
        stray, unmet = (
            during[column][~during[column].isin(tasks[column])],
            due[column][~due[column].isin(keys[column])],
        )
        if column != layout.time and len(misspelt := _misspelt(keys[column], tasks[column])):
            stray, unmet = misspelt["outcomes"], misspelt["tasks"]
        elif column == layout.time and len(shifted := _shifted(keys, tasks, shared, column)):
            stray, unmet = shifted["outcomes"], shifted["tasks"]
        elif column == layout.time and len(unmet) < len(due):
            continue
        if len(stray) and len(unmet):
            raise ValueError(
                f"Outcomes with {column!r} of {some(stray)} match no task, and tasks with "
                f"{some(unmet)} have no outcome. Write them alike in both tables, or drop those rows of "
                "`observed`."
            )
        if len(stray) and column != layout.time:
            warnings.warn(
                f"Outcomes with {column!r} of {some(stray)} match no task, and are unused.", stacklevel=4
            )


def _misspelt(outcomes: pd.Series, tasks: pd.Series) -> pd.DataFrame:
    """Pairs of labels that differ only in leading zeros, spaces or case, unless both tables have both."""
    sides = [
        pd.DataFrame({name: labels, "plain": labels.astype(str).str.strip().str.lstrip("0").str.casefold()})
        for name, labels in {"outcomes": outcomes.drop_duplicates(), "tasks": tasks.drop_duplicates()}.items()
    ]
    pairs = sides[0].dropna().merge(sides[1].dropna(), on="plain")
    return pairs[~(pairs["outcomes"].isin(tasks) & pairs["tasks"].isin(outcomes))]


def _shifted(outcomes: pd.DataFrame, tasks: pd.DataFrame, series: list[str], time: str) -> pd.DataFrame:
    """Pairs of an outcome's time and a task's that it just misses, as a Sunday misses a Saturday.

    Outcomes that come more often than the tasks, such as daily ones, are meant to fall between them.
    """
    calendar = tasks[time].drop_duplicates().sort_values()
    outcomes = outcomes[find_rows(tasks[series], outcomes) >= 0] if series else outcomes
    outcomes = outcomes.drop_duplicates([*series, time]).sort_values(time)
    times, due = times_as_floats(outcomes[time]), times_as_floats(calendar)
    step = np.diff(due).min() if len(due) > 1 else 0
    nearest = pd.Index(due).get_indexer(pd.Index(times), method="nearest")
    own = pd.Series(times).groupby(row_codes(outcomes[series]))
    frequent = np.fmin(own.diff(), -own.diff(-1)) <= step / 2
    missed = (times != due[nearest]) & (np.abs(times - due[nearest]) < step / 3) & ~frequent.to_numpy()
    return pd.DataFrame({"outcomes": outcomes[time].array[missed], "tasks": calendar.array[nearest[missed]]})
