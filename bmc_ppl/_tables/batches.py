"""A table that comes in batches."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .columns import extend_column
from .frames import as_table
from .table import Schema


def extend_schema(
    estimator: Any, X: Any, *, keeps_rows: bool = True
) -> Callable[[NDArray[np.float64]], NDArray[np.float64]] | None:
    """Before ``partial_fit`` reads a batch, make ``estimator.schema_`` what one fit on all rows would learn.

    New levels get the next codes. A column may also change its use: an empty one fills, ids turn out to
    repeat, or a few levels turn out to be ids or numbers. Then the result is a function that turns the
    earlier rows' matrix into what it would be now, and the estimator should learn anew from all rows.
    Otherwise it is None. An estimator that no longer ``keeps_rows`` always gets None, and only new levels.

    The first batch is read with ``keep_ids=True``. Up to 10,000 ids then have codes like any level, so the
    kept rows remember them, and ``schema_.without_ids`` hides them from whatever chooses the inputs::

        recode = extend_schema(self, X, keeps_rows=kept is not None)
        more = read_features(self, X, reset=False)
        if recode is not None:
            kept = np.r_[recode(kept), more]
            learn(self.schema_.without_ids(kept))
    """
    earlier: Schema = estimator.schema_
    if not any(column.levels or column.kind == "empty" for column in earlier.columns):
        return None
    frame = pd.DataFrame(as_table(estimator, earlier.select(X), accept_sparse=False))
    if frame.shape[1] != len(earlier.columns):
        return None  # `read_features` says so.
    batch = zip(earlier.columns, frame.items(), strict=True)
    columns = tuple(extend_column(column, values, keeps_rows) for column, (_, values) in batch)
    estimator.schema_ = replace(earlier, columns=columns)
    changed = [
        (place, old, new)
        for place, (old, new) in enumerate(zip(earlier.columns, columns, strict=True))
        if (old.kind, old.ids) != (new.kind, new.ids)
    ]

    def recode(features: NDArray[np.float64]) -> NDArray[np.float64]:
        features = features.copy()
        for place, old, new in changed:
            by_code = new.read(pd.Series([*old.levels, None], dtype=object))
            features[:, place] = by_code[np.nan_to_num(features[:, place], nan=-1).astype(np.intp)]
        return features

    return recode if changed and keeps_rows else None
