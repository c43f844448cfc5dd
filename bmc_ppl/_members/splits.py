"""Which rows each fit trains on, and which it predicts."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, check_cv

from .parts import is_splitter, seeded

type Split = tuple[NDArray[np.intp], NDArray[np.intp]]

MANY_ROWS = 5000
MAX_KEPT_FOLDS = 10


def make_splits(
    cv: Any,
    X: Any,
    y: NDArray,
    groups: Any,
    *,
    classify: bool,
    seed: int,
    refits: bool = False,
    copies: NDArray[np.intp] | None = None,
    weights: NDArray | None = None,
) -> list[Split]:
    """Check ``cv`` and ``groups``, and return (train, test) positions that share no row, copy or group."""
    rows = len(y)
    codes = None if groups is None else _group_codes(groups, rows)
    if cv is None or isinstance(cv, Integral):
        # Four folds and a refit train on as many rows as five folds do.
        usual = 3 if rows >= MANY_ROWS else 4 if refits else 5
        folds = usual if cv is None else int(cv)
        if folds < 2:
            raise ValueError(f"`cv` must be at least 2 folds, not {cv}.")
        if codes is None:
            return _deal(y if classify else np.zeros(rows), folds, seed, copies)
        cv = GroupKFold(min(folds, codes.max() + 1)).split(y, groups=codes)
    try:
        cv = seeded(cv, seed) if is_splitter(cv) else cv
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
    return (
        splits if copies is None else _unite_copies(splits, copies, weights, seed, grouped=codes is not None)
    )


def is_k_fold(splits: list[Split], rows: int) -> bool:
    """Whether the splits' fits, averaged, use every row alike and need no refit."""
    tested = np.bincount(np.concatenate([test for _, test in splits]), minlength=rows)
    complete = all(len(train) + len(test) == rows for train, test in splits)
    return 3 <= len(splits) <= MAX_KEPT_FOLDS and complete and bool((tested == 1).all())


def _deal(strata: NDArray, folds: int, seed: int, copies: NDArray[np.intp] | None) -> list[Split]:
    """Shuffled, stratified folds. Unlike StratifiedKFold's, they take classes of any size."""
    if copies is not None:
        strata = strata[np.unique(copies, return_index=True)[1]]
    order = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
    fold = np.argsort(order) % folds
    fold = fold if copies is None else fold[copies]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(min(folds, len(strata)))]


def _unite_copies(
    splits: list[Split], copies: NDArray[np.intp], weights: NDArray | None, seed: int, *, grouped: bool
) -> list[Split]:
    """Where a split parts a row's copies, they all follow one of them, chosen at random.

    They change sides only in ordinary cross-validation, and are left out if order or groups might matter.
    """
    rows, rng = len(copies), np.random.default_rng(seed)
    # The choice is among the places where a row is tested, so a weight and as many copies choose alike.
    places = np.zeros(rows)
    for _, test in splits:
        places[test] += rng.random()
    lots = pd.util.hash_pandas_object(pd.DataFrame({"row": copies, "places": places}), index=False).to_numpy()
    order = np.lexsort((lots, np.zeros(rows) if weights is None else weights == 0))
    leader = order[np.unique(copies[order], return_index=True)[1]][copies]
    all_tested = np.bincount(np.concatenate([test for _, test in splits]), minlength=rows).all()
    united = []
    for train, test in splits:
        parted = np.isin(copies, np.intersect1d(copies[train], copies[test]))
        tested = parted & (grouped | np.isin(leader, test))
        trained = parted & ~tested
        if all_tested and not grouped and len(train) + len(test) == rows:
            train, test = np.union1d(train, trained.nonzero()), np.union1d(test, tested.nonzero())
        train, test = train[~tested[train]], test[~trained[test]]
        if len(train) and len(test):
            united.append((train, test))
    if not united:
        raise ValueError(
            "Every split tests copies of all its training rows. Remove the copies, or change `cv`."
        )
    return united


def _group_codes(groups: Any, rows: int) -> NDArray[np.intp]:
    if np.shape(groups) != (rows,):
        raise ValueError(f"`groups` has the shape {np.shape(groups)}, but X has {rows} rows.")
    codes, distinct = pd.factorize(np.asarray(groups))
    if codes.min() < 0:
        raise ValueError(f"`groups` is missing in row {codes.argmin()}.")
    if len(distinct) < 2:
        raise ValueError("`groups` must hold at least 2 groups, so that one can be held out.")
    return codes
