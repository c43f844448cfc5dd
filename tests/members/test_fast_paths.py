"""Each shortcut in predicting and saving, against scikit-learn's own way."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier
from skops.io import dumps, get_untrusted_types, loads

import bmc_ppl as bmc
from bmc_ppl._members.boosting import ObliviousBoosting
from bmc_ppl._members.flat_forest import FlatForest
from bmc_ppl._members.forests import FORESTS, is_plain_forest, predict_forest
from bmc_ppl._members.kernel_ridge import KernelRidgeRegressor
from bmc_ppl._storage.packing import holds_trees
from bmc_ppl._storage.plain import TAG, from_plain, to_plain
from bmc_ppl._tables.columns import Column
from bmc_ppl._tables.encoding import Encoder, encode_dense
from bmc_ppl._tables.table import Schema
from tests.fits import SEEDED

RNG = np.random.default_rng(0)
X = np.c_[RNG.standard_normal((80, 3)), RNG.integers(3, size=80)]
GAPPY = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
Y = (X[:, 0] > 0).astype(int) + (X[:, 3] == 1)


@pytest.mark.parametrize("kind", FORESTS)
def test_a_tree_at_a_time_gives_the_forests_prediction(kind):
    forest = kind(7, min_samples_leaf=2, random_state=0).fit(GAPPY[:50], Y[:50])
    expected = getattr(forest, "predict_proba", forest.predict)(GAPPY[50:]).reshape(30, -1)
    assert is_plain_forest(forest, GAPPY) and not is_plain_forest(forest, GAPPY[:, :2])
    np.testing.assert_array_equal(predict_forest(forest, GAPPY[50:]), expected)
    np.testing.assert_array_equal(predict_forest(forest, np.asfortranarray(GAPPY[50:51])), expected[:1])


@pytest.mark.parametrize("kind", FORESTS)
def test_a_flat_forest_gives_the_forests_prediction_in_blocks(kind, monkeypatch):
    monkeypatch.setattr("bmc_ppl._members.blocks.ROWS_PER_BLOCK", 2500)
    forest = kind(7, min_samples_leaf=2, random_state=0).fit(X, Y)
    # Values on a threshold, which single precision rounds either way.
    new = np.r_[RNG.standard_normal((3000, 4)), np.tile(forest[0].tree_.threshold[:, None], 4)]
    expected = getattr(forest, "predict_proba", forest.predict)(new).reshape(len(new), -1)
    np.testing.assert_allclose(predict_forest(forest, new), expected)
    np.testing.assert_allclose(FlatForest().fit(forest).compacted(forest).predict_proba(new), expected)


def test_a_forest_that_encodes_categories_itself_is_left_to_do_so():
    assert not is_plain_forest(RandomForestRegressor(2, categorical_features=[3]).fit(X, Y), X)


@pytest.mark.parametrize("encoding", ["gaps", "filled", "scaled"])
@pytest.mark.parametrize("categories", [(), (3,), (0, 1, 2, 3)])
@pytest.mark.parametrize("seen", [X, GAPPY], ids=["complete", "gappy"])
def test_encoding_equals_the_column_transformers(encoding, categories, seen):
    columns = [Column("category", ("a", "b")) if place in categories else Column() for place in range(4)]
    transformer = Encoder.fit(encoding, seen[:50].round(), Schema(None, tuple(columns))).transformer
    if transformer is None:
        assert (encoding, categories) == ("gaps", ())
        return
    for new in (X.round(), GAPPY.round()):
        encoded = encode_dense(transformer, new)
        np.testing.assert_array_equal(encoded, transformer.transform(new))
        assert not np.shares_memory(encoded, new)


@pytest.mark.parametrize(
    "ensemble",
    [
        RandomForestClassifier(5, class_weight="balanced"),
        HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=2, categorical_features=[3]),
        BaggingClassifier(DecisionTreeClassifier(class_weight={0: 2}), max_features=0.5),
        AdaBoostClassifier(n_estimators=4),
    ],
    ids=lambda ensemble: type(ensemble).__name__,
)
def test_packed_trees_come_back_whole(ensemble):
    plain = to_plain(ensemble.fit(X, Y))
    assert any(isinstance(part, dict) and part.get(TAG) == "trees" for part in vars(plain).values())
    content = dumps(plain)
    again = from_plain(loads(content, trusted=get_untrusted_types(data=content)))
    np.testing.assert_array_equal(again.predict_proba(X), ensemble.predict_proba(X))
    for ours, theirs in zip(*(getattr(e, "estimators_", []) for e in (again, ensemble)), strict=True):
        assert ours.get_params() == theirs.get_params()
        np.testing.assert_array_equal(ours.feature_importances_, theirs.feature_importances_)


def test_unlike_trees_are_not_packed():
    tree, other = DecisionTreeClassifier().fit(X, Y), ExtraTreeClassifier().fit(X, Y)
    for unlike in (
        [],
        [[]],
        [tree, other],
        [tree, DecisionTreeClassifier()],
        [[tree], []],
        [[tree], [other]],
    ):
        assert not holds_trees(unlike)


def test_the_kernel_is_scikit_learns():
    fit = KernelRidgeRegressor(centres=30).fit(X, Y)
    new = np.r_[X, 1e3 * X[:2]]
    expected = (1 + rbf_kernel(new, fit.centres_, gamma=fit.gamma_)) @ fit.coefficients_
    np.testing.assert_allclose(fit.predict(new), fit.mean_ + expected[:, 0])


def test_boosting_in_blocks_adds_each_rows_leaves():
    fit, new = ObliviousBoosting(5, depth=3, random_state=0).fit(X, Y), np.tile(X, (4, 1))
    leaf = (new[:, fit.columns_] > fit.thresholds_) @ [4, 2, 1]
    scores = fit.start_ + fit.leaves_[np.arange(5), leaf].sum(axis=1)
    np.testing.assert_allclose(fit.predict_proba(new), softmax(scores, axis=1))


def test_a_users_member_is_refitted_on_every_row():
    fit = bmc.BMCRegressor([("ridge", Ridge())], **SEEDED).fit(X, Y)
    (member,) = fit.members_["ridge"]
    np.testing.assert_allclose(member.coef_, Ridge().fit(X, Y).coef_)
