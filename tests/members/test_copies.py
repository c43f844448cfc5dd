"""Copies of a row are held out together, and chance repeats are not."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import bmc_ppl as bmc
from bmc_ppl._members.splits import is_k_fold, make_splits
from bmc_ppl._tables.copies import copy_groups
from tests.fits import SEEDED

RNG = np.random.default_rng(0)
X, COINS = RNG.standard_normal((120, 4)), RNG.integers(2, size=120)
TWICE = np.tile(np.arange(120), 2)


@pytest.mark.parametrize(
    ("table", "y"),
    [
        (X, COINS),
        (X[:, :1], COINS),
        (np.where(X > 1.5, np.nan, X), X[:, 0]),
        (sparse.csr_array(X), COINS),
        (RNG.integers(2, size=(120, 30)).astype(float), COINS),
        (RNG.integers(3, size=(120, 2)).astype(float), X[:, 0]),
    ],
    ids=["measured", "one column", "gaps", "sparse", "many flags", "measured outcome"],
)
def test_resampled_rows_are_traced_to_their_originals(table, y):
    assert copy_groups(table, y) is None
    for seed in range(5):
        drawn = np.random.default_rng(seed).integers(120, size=200)
        groups = copy_groups(table[drawn], y[drawn])
        np.testing.assert_array_equal(groups[:, None] == groups, drawn[:, None] == drawn)


@pytest.mark.parametrize("seed", range(5))
def test_chance_repeats_are_no_copies_until_the_table_is_copied(seed):
    rng = np.random.default_rng(seed)
    flags, coins = rng.integers(2, size=(400, 7)).astype(float), rng.integers(2, size=400)
    town = rng.integers(60, size=400)
    assert copy_groups(flags, coins) is None
    assert copy_groups(flags, flags[:, 0]) is None
    assert copy_groups(rng.random((60, 2))[town], coins) is None
    assert copy_groups(town[:, None].astype(float), town % 2, np.array([True])) is None
    rows = np.r_[np.arange(400), np.flatnonzero(coins), np.flatnonzero(coins)]
    groups = copy_groups(flags[rows], coins[rows])
    np.testing.assert_array_equal(np.bincount(groups)[groups], 1 + 2 * coins[rows])


@pytest.mark.parametrize(
    ("cv", "groups", "complete"),
    [
        (None, None, True),
        (4, None, True),
        (KFold(3), None, True),
        (KFold(3, shuffle=True), None, True),
        (KFold(2), None, False),
        (LeaveOneOut(), None, False),
        (ShuffleSplit(3), None, False),
        (TimeSeriesSplit(3), None, False),
        (None, np.arange(240) // 7, False),
        (GroupKFold(3), np.arange(240) // 7, False),
    ],
)
def test_no_split_parts_a_row_from_its_copy(cv, groups, complete):
    splits = make_splits(cv, X[TWICE], COINS[TWICE], groups, classify=True, seed=0, copies=TWICE)
    assert is_k_fold(splits, 240) == complete
    for train, test in splits:
        assert len(train) > 25 and not np.isin(TWICE[test], TWICE[train]).any()
        assert groups is None or not np.isin(groups[test], groups[train]).any()
        assert not isinstance(cv, TimeSeriesSplit) or train.max() < test.min()


@pytest.mark.parametrize("rows", [TWICE, np.r_[np.arange(120), np.zeros(10, int), 1, 1]], ids=["all", "few"])
@pytest.mark.parametrize("members", [None, "trees", [("forest", RandomForestClassifier(50))]])
def test_no_shortcut_sees_a_copy(members, rows):
    fit = bmc.BMCClassifier(members, method="equal", score_on="held_out", **SEEDED).fit(X[rows], COINS[rows])
    held_out = fit.held_out_.sel({"class": 1})
    right = ((held_out > 0.5) == held_out["observed"]).where(held_out.notnull())
    assert right.mean("row").max() < 0.72
    copies = held_out[rows == 0].to_numpy()
    np.testing.assert_allclose(copies, np.broadcast_to(copies[0], copies.shape), atol=1e-9)


def test_copies_of_texts_are_found():
    notes = [f"note{row} of{row}" for row in TWICE]
    member = make_pipeline(CountVectorizer(), MultinomialNB())
    fit = bmc.BMCClassifier([("words", member)], method="equal", **SEEDED).fit(notes, COINS[TWICE])
    assert (fit.held_out_.argmax("class") == fit.held_out_["observed"]).mean() < 0.65


def test_intervals_cover_on_a_doubled_table():
    new = RNG.standard_normal((1000, 4))
    y, new_y = (table[:, 0] + RNG.standard_normal(len(table)) for table in (X, new))
    low, high = bmc.BMCRegressor(**SEEDED).fit(X[TWICE], y[TWICE]).predict_interval(new).T
    assert np.mean((low < new_y) & (new_y < high)) == pytest.approx(0.9, abs=0.05)
