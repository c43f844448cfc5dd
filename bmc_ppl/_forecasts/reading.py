"""Read a long table of forecasts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .layout import Layout, described, first_rows, numbers, row_codes, some
from .submissions import Block, Submissions

# Where a member gives a task in several types, the first of these counts.
TYPES = ("quantile", "sample", "median", "mean", "point")
OTHER_TYPES = ("pmf", "cdf")
# Quantiles that fall by less than this share of their size differ by rounding.
ROUNDING = 1e-6


def read_forecasts(frame: pd.DataFrame, layout: Layout) -> tuple[Submissions, NDArray]:
    """The forecasts, and a row of the table for each of their tasks. Rows without a value are skipped."""
    types = _types(frame, layout)
    rows = np.flatnonzero(types >= 0)
    values = numbers(frame[layout.value].iloc[rows], "forecasts")
    rows, values = rows[~np.isnan(values)], values[~np.isnan(values)]
    if not len(rows):
        raise ValueError(f"`forecasts` has no row with a value, of any of the types {TYPES}.")
    frame, types = (frame, types) if len(rows) == len(frame) else (frame.iloc[rows], types[rows])
    member, members = pd.factorize(frame[layout.model_id])
    for bad, fault in ((np.isinf(values), "an infinite value"), (member < 0, f"no {layout.model_id!r}")):
        if bad.any():
            raise ValueError(f"These rows of `forecasts` have {fault}:{described(frame[bad])}")

    # Two spellings of one date are one task.
    written = row_codes(frame[layout.task])
    firsts = first_rows(written)
    parsed = row_codes(layout.keys(frame[layout.task].iloc[firsts].reset_index(drop=True)))
    firsts = firsts[first_rows(parsed)]
    tasks = frame[layout.task].iloc[firsts].reset_index(drop=True)
    tasks = tasks.astype(
        {c: tasks[c].cat.categories.dtype for c in tasks.select_dtypes("category") if tasks[c].notna().all()}
    )
    submissions = Submissions(tasks, pd.Index(members.tolist(), name="member"), [])
    taken = np.zeros(submissions.checked_shape(1)[:2], dtype=bool)
    table = _Rows(frame, layout, parsed[written] * len(members) + member, values, len(members))
    for code in np.flatnonzero(np.bincount(types)):
        for block in table.blocks(np.flatnonzero(types == code), TYPES[code]):
            block = block[~taken[block.task, block.member]]
            taken[block.task, block.member] = True
            submissions.blocks.append(block)
    kept = np.flatnonzero(taken.any(axis=1))
    return submissions.take(kept), rows[firsts[kept]]


def _types(frame: pd.DataFrame, layout: Layout) -> NDArray:
    """Each row's place in `TYPES`, or -1 for a type that is no forecast of a number."""
    if layout.output_type not in frame:
        point = frame[layout.output_type_id].isna() if layout.output_type_id in frame else [True] * len(frame)
        return np.where(point, TYPES.index("point"), 0).astype(np.int8)
    codes, names = pd.factorize(frame[layout.output_type], use_na_sentinel=False)
    if unknown := [name for name in names if name not in TYPES + OTHER_TYPES]:
        raise ValueError(
            f"Column {layout.output_type!r} has {some(unknown)}. The types that are read are {TYPES}, and "
            f"{OTHER_TYPES} are skipped."
        )
    return pd.Index(TYPES).get_indexer(list(names)).astype(np.int8)[codes]


@dataclass(frozen=True)
class _Rows:
    """The rows that hold values. ``forecast`` numbers each pair of a task and a member."""

    frame: pd.DataFrame
    layout: Layout
    forecast: NDArray
    values: NDArray
    members: int

    def blocks(self, rows: NDArray, output_type: str) -> Iterator[Block]:
        codes, levels = self._ids(rows, output_type)
        order = np.argsort(self.forecast[rows] * (codes.max() + 2) + codes, kind="stable")
        rows, codes = rows[order], codes[order]
        same = np.diff(self.forecast[rows]) == 0
        if (repeated := same & (np.diff(codes) == 0) & (codes[1:] >= 0)).any():
            raise ValueError(
                f"`forecasts` has duplicate rows:{described(self.frame.iloc[rows[1:][repeated]])}"
            )
        if levels is not None:
            self._refuse_crossing(rows, same)
            # The levels 0 and 1 are bounds, at no Normal score.
            inside = ((levels > 0) & (levels < 1))[codes]
            rows, codes = rows[inside], codes[inside]
        starts = np.flatnonzero(np.diff(self.forecast[rows], prepend=-1))
        counts = np.diff(starts, append=len(rows))
        # Each set of levels is hashed, as the sum of a random number for each level.
        hashes = np.random.default_rng(0).integers(2**63, size=codes.max(initial=0) + 1)
        sets = counts if levels is None or not len(rows) else np.add.reduceat(hashes[codes], starts)
        for chosen in pd.Series(starts).groupby(sets).indices.values():
            cells = starts[chosen, None] + np.arange(count := counts[chosen[0]])
            task, member = np.divmod(self.forecast[rows[starts[chosen]]], self.members)
            own = (np.arange(count) + 0.5) / count if levels is None else levels[codes[cells[0]]]
            yield Block(own, task, member, np.sort(self.values[rows[cells]], axis=1), levels is None)

    def _ids(self, rows: NDArray, output_type: str) -> tuple[NDArray, NDArray | None]:
        """What tells a forecast's rows apart, as codes, and for quantiles the level of each code."""
        name = self.layout.output_type_id
        if output_type not in ("quantile", "sample"):
            return np.zeros(len(rows), dtype=int), None
        ids = self.frame[name].iloc[rows] if name in self.frame else pd.Series(np.nan, rows, name=name)
        if output_type == "sample":
            return pd.factorize(ids)[0], None
        codes, distinct = pd.factorize(ids, use_na_sentinel=False)
        levels = numbers(pd.Series(distinct, name=name), "forecasts").round(6)
        if (bad := ~((levels >= 0) & (levels <= 1))).any():
            raise ValueError(
                f"A quantile's level, in column {name!r}, must be from 0 to 1. Draws need the "
                f"{self.layout.output_type!r} 'sample'.{described(self.frame.iloc[rows[bad[codes]]])}"
            )
        levels, merged = np.unique(levels, return_inverse=True)
        return merged[codes], levels

    def _refuse_crossing(self, rows: NDArray, same: NDArray) -> None:
        values = self.values[rows]
        falls = np.flatnonzero(same & (values[1:] < values[:-1]))
        falls = falls[values[falls] - values[falls + 1] > ROUNDING * np.abs(values[falls])]
        if len(falls):
            pairs = self.frame.iloc[rows[np.c_[falls, falls + 1].ravel()]]
            raise ValueError(
                f"Quantiles cross: in each pair, the higher level has the lower value.{described(pairs, 4)}"
            )
