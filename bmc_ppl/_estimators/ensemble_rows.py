"""An ensemble's ``X``, which we read only as far as its members need us to."""

from collections.abc import Iterator, Mapping, Sized
from contextlib import contextmanager
from typing import Any

import narwhals.stable.v2 as nw

from bmc_ppl._members import MemberError, is_named_list
from bmc_ppl._tables import Schema, TableForms, check_row_order, read_features

from .ensemble_options import EnsembleOptions


class EnsembleRows(EnsembleOptions):
    """``schema_`` has no columns if only the members can read ``X``, as with texts or images."""

    schema_: Schema

    def _read_rows(self, X: Any, *, reset: bool) -> TableForms:
        features = read_features(self, X, reset=reset, accept_sparse=True)
        return TableForms.of(X, self.schema_, lambda: features)

    @contextmanager
    def _training_rows(self, X: Any, per_row: Mapping[str, Any]) -> Iterator[TableForms]:
        """Wrap the body of ``fit``, whose other arguments are ``per_row``."""
        check_row_order(X, **per_row)
        members_may_read, unread = is_named_list(self.members) and self.varying is None, None
        try:
            if members_may_read and isinstance(X, list | tuple) and X and isinstance(X[0], str | bytes):
                # As an array, every text would take as much memory as the longest.
                raise ValueError("X is a list of texts, not a table.")
            rows = self._read_rows(X, reset=True)
        except (TypeError, ValueError) as error:
            if not (members_may_read and _has_rows(X)):
                raise
            self.schema_, unread = Schema(None, ()), error
            rows = TableForms.of(X, self.schema_, lambda: None)
        try:
            yield rows
        except MemberError as error:
            if unread is None:
                raise
            kind = TypeError if isinstance(unread, TypeError) else ValueError
            raise kind(f"{error}\nIt got X as it is, as X cannot be encoded: {unread}") from error.__cause__

    def _new_rows(self, X: Any) -> TableForms:
        schema = self.schema_
        if not schema.columns:
            if not _has_rows(X):
                raise ValueError(f"X must hold at least one row like those given to `fit`, not {X!r:.80}.")
            return TableForms.of(X, schema, lambda: None)
        rows = TableForms.of(X, schema, lambda: read_features(self, X, reset=False, accept_sparse=True))
        named = (schema.names is not None) == nw.dependencies.is_into_dataframe(X)
        if not (named and rows.table.shape[1:] == (len(schema.columns),) and len(rows)):
            rows.features  # noqa: B018 (reading it names the fault)
        return rows


def _has_rows(X: Any) -> bool:
    if hasattr(X, "shape"):
        return len(X.shape) > 0 and 0 not in X.shape
    return isinstance(X, Sized) and not isinstance(X, str | bytes | Mapping | set) and len(X) > 0
