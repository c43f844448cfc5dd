"""Telling the user how each column was read."""

import html

import pandas as pd
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from .columns import Column
from .table import Schema

SHOWN_ROWS = 30
SHOWN_LEVELS = 5


class ReadsTables:
    """``columns_`` and the notebook display, for an estimator that calls `read_features`.

    It goes before ``BaseEstimator`` among the bases.
    """

    schema_: Schema

    @property
    def columns_(self) -> pd.DataFrame:
        """How each column was read (``read_as``, ``levels``), and why any was left out (``note``)."""
        check_is_fitted(self, "schema_")
        names = self.schema_.names or range(len(self.schema_.columns))
        return pd.DataFrame(
            map(_describe, self.schema_.columns),
            pd.Index(names, name="column", tupleize_cols=False),
            ["read_as", "levels", "note"],
        )

    def _overview(self) -> tuple[str, pd.DataFrame] | None:
        """A caption and a small table for the notebook display, both as plain text."""
        return None

    def _html_repr(self) -> str:
        diagram = estimator_html_repr(self)
        if not hasattr(self, "schema_"):
            return diagram
        parts = []
        if overview := self._overview():
            parts.append(f"<p>{html.escape(overview[0])}</p>{as_html(overview[1])}")
        if self.schema_.columns:
            parts.append(_folded(self.columns_))
        return diagram + without_mathjax("".join(parts))


def without_mathjax(markup: str) -> str:
    """Keep a notebook's MathJax away from dollar signs in users' names."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'


def _describe(column: Column) -> tuple[str, int, str]:
    if column.kind == "empty":
        return "left out", 0, "every row is a gap"
    if column.ids:
        return "left out", 0, "ids: no value repeats"
    if column.kind == "category":
        return "category", len(column.levels), _some(column.levels)
    notes = [
        "from text" if column.markers is not None else None,
        column.order,
        {"date": "in days since 1970", "duration": "in days"}.get(column.kind),
        column.zone and f"time zone {column.zone}",
        f"gaps: {_some(column.markers)}" if column.markers else None,
    ]
    return column.kind, 0, "; ".join(filter(None, notes))


def _some(cells: tuple[str, ...]) -> str:
    return ", ".join(map(repr, cells[:SHOWN_LEVELS])) + (", ..." if len(cells) > SHOWN_LEVELS else "")


def _folded(columns: pd.DataFrame) -> str:
    """Open if any column was left out. Those go first, because a long table is cut in the middle."""
    left_out = (columns["read_as"] == "left out").to_numpy()
    counts = ", ".join(f"{count:,} {use}" for use, count in columns["read_as"].value_counts().items())
    table = as_html(pd.concat([columns[left_out], columns[~left_out]]))
    return f"<details{' open' * bool(left_out.any())}><summary>Columns: {counts}</summary>{table}</details>"


def as_html(table: pd.DataFrame) -> str:
    return table.to_html(float_format="{:.3f}".format, max_rows=SHOWN_ROWS, border=0)
