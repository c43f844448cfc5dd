"""What an ensemble's ``fit`` was given."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import joblib
import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

from bmc_ppl._tables import Encoder, Schema, TableForms, copy_groups, weight_unit

# Whole weights can become repeated rows if that makes at most this many times the rows, or this many rows.
MAX_REPEATS, FEW_ROWS = 5, 10_000


@dataclass(frozen=True)
class Training:
    """With ``classes``, ``y`` holds positions among them. ``given_y``, ``weights`` and ``groups`` are the
    user's own. A ``schema`` with no columns means that the rows are no table."""

    rows: TableForms
    schema: Schema
    y: NDArray
    weights: NDArray[np.float64] | None
    classes: NDArray | None
    given_y: Any = None
    groups: Any = None

    @property
    def outputs(self) -> int:
        return 1 if self.classes is None else len(self.classes)

    @cached_property
    def counts(self) -> NDArray[np.float64] | None:
        """How many rows each one counts as."""
        if self.weights is None or (self.weights % 1 == 0).all():
            return self.weights
        # Single precision absorbs the rounding, which depends on the weights' scale.
        return (self.weights / weight_unit(self.weights)).astype(np.float32).astype(np.float64)

    @cached_property
    def repeated(self) -> NDArray[np.intp] | None:
        """Each row's position, as many times as it counts. None if that cannot be, or would be too many."""
        counts = self.counts
        if counts is None or (counts % 1).any() or counts.sum() > max(MAX_REPEATS * len(counts), FEW_ROWS):
            return None
        return np.repeat(np.arange(len(counts)), counts.astype(np.intp))

    @cached_property
    def copies(self) -> NDArray[np.intp] | None:
        """Each row's group of copies, or None if there are none."""
        if self.schema.columns:
            return copy_groups(self.rows.features, self.y, self.schema.categorical)
        return copy_groups(_identities(self.rows.table)[:, None].astype(np.float64), self.y)

    @cached_property
    def weights_are_repeats(self) -> bool:
        """Whether the weights tally a table of few values, whose rows repeat by chance."""
        rows = self.repeated
        if rows is None:
            return False
        return copy_groups(self.rows.features[rows], self.y[rows], self.schema.categorical) is None

    @cached_property
    def labels(self) -> Any:
        """``y`` as the user gave it: beside a data frame, a series stays one."""
        is_frame = nw.dependencies.is_into_dataframe(self.rows.table)
        stays = is_frame and nw.dependencies.is_into_series(self.given_y) and not self._has_boxed_labels
        return self.given_y if stays else self.label_array

    @property
    def _has_boxed_labels(self) -> bool:
        """Whether ``y`` is numbers of the dtype object, which few learners take."""
        kind = np.asarray(self.given_y).dtype.kind
        return kind not in "biuf" and self.label_array.dtype.kind in "biuf"

    @cached_property
    def label_array(self) -> NDArray:
        if self.classes is not None:
            unboxed = pd.Series(self.classes).infer_objects().to_numpy()
            return (unboxed if unboxed.dtype.kind in "biuf" else self.classes)[self.y]
        given = np.asarray(self.given_y)
        return given if given.shape == self.y.shape and given.dtype.kind in "biuf" else self.y

    @cached_property
    def frame_encoder(self) -> Encoder:
        return Encoder.as_frame(self.rows, self.schema)


def _identities(rows: Any) -> NDArray[np.intp]:
    """A number for each distinct row, of texts, images or anything else."""
    if nw.dependencies.is_into_dataframe(rows):
        rows = nw.from_native(rows).rows() if not isinstance(rows, pd.DataFrame) else rows.to_numpy().tolist()
    elif hasattr(rows, "tocsr"):
        rows = [_safe_indexing(rows, [row]) for row in range(rows.shape[0])]
    return pd.factorize(np.array([row if isinstance(row, str) else _digest(row) for row in rows], object))[0]


def _digest(row: Any) -> Any:
    try:
        return joblib.hash(row)
    except Exception:  # What cannot be pickled is compared by identity.
        return id(row)
