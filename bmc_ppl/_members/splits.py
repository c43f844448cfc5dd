"""Which rows each fit trains on, and which it predicts."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, check_cv

type Split = tuple[NDArray[np.intp], NDArray[np.intp]]

MANY_ROWS = 5000
MAX_KEPT_FOLDS = 10


def make_splits(
    cv: Any, X: Any, y: NDArray, groups: Any, *, classify: bool, seed: int, refits: bool = False
) -> list[Split]:
    """Check ``cv`` and ``groups``, and return (train, test) positions that share no row and no group."""
    rows = len(y)
    codes = None if groups is None else _group_codes(groups, rows)
    if cv is None or isinstance(cv, Integral):
        # Four folds and a refit train on as many rows as five folds do.
        usual = 3 if rows >= MANY_ROWS else 4 if refits else 5
        folds = usual if cv is None else int(cv)
        if folds < 2:
            raise ValueError(f"`cv` must be at least 2 folds, not {cv}.")
        if codes is None:
            return _deal(y if classify else np.zeros(rows), min(folds, rows), seed)
        return list(GroupKFold(min(folds, codes.max() + 1)).split(y, groups=codes))
    try:
        given = check_cv(cv).split(X, y, **({} if groups is None else {"groups": np.asarray(groups)}))
        positions = np.arange(rows)
        splits = [(positions[train], positions[test]) for train, test in given if len(test)]
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(f"`cv` could not split the rows: {error}") from error
    if not splits or not all(len(train) for train, _ in splits):
        raise ValueError(
            "`cv` must give at least one split, and training rows in each. Is it a used-up iterator?"
        )
    for train, test in splits:
        if np.isin(test, train).any():
            raise ValueError("`cv` puts a row in both the training and the test rows of a split.")
        if codes is not None and np.isin(codes[test], codes[train]).any():
            raise ValueError(
                "`cv` puts one of the `groups` on both sides of a split. Use a splitter for groups."
            )
    return splits


def is_k_fold(splits: list[Split], rows: int) -> bool:
    """Whether the splits' fits, averaged, use every row alike and need no refit."""
    tested = np.bincount(np.concatenate([test for _, test in splits]), minlength=rows)
    complete = all(len(train) + len(test) == rows for train, test in splits)
    return 3 <= len(splits) <= MAX_KEPT_FOLDS and complete and bool((tested == 1).all())


def _deal(strata: NDArray, folds: int, seed: int) -> list[Split]:
    """Shuffled, stratified folds. Unlike StratifiedKFold's, they take classes of any size."""
    order = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
    fold = np.argsort(order) % folds
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(folds)]


def _group_codes(groups: Any, rows: int) -> NDArray[np.intp]:
    if np.shape(groups) != (rows,):
        raise ValueError(f"`groups` has the shape {np.shape(groups)}, but X has {rows} rows.")
    codes, distinct = pd.factorize(np.asarray(groups))
    if codes.min() < 0:
        raise ValueError(f"`groups` is missing in row {codes.argmin()}.")
    if len(distinct) < 2:
        raise ValueError("`groups` must hold at least 2 groups, so that one can be held out.")
    return codes
