"""No member is scored on anything that it saw."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import make_classification, make_regression
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    LeaveOneOut,
    PredefinedSplit,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsClassifier

from bmc_ppl import BMCClassifier
from bmc_ppl._members.cross_fitting import cross_fit
from bmc_ppl._members.library import default_classifiers, paper_trees
from bmc_ppl._members.member import read_members
from bmc_ppl._members.splits import make_splits
from bmc_ppl._members.training import Training
from bmc_ppl._tables.encoding import TableForms
from bmc_ppl._tables.table import read_features

X, Y = make_classification(60, 5, random_state=0)
ROW = np.arange(60)
GROUP = ROW // 5


def quick(members, **options):
    return BMCClassifier(members, method="equal", sample_kwargs={"draws": 1}, random_state=0, **options)


def training(X, y, classes):
    reader = BaseEstimator()
    features = read_features(reader, X, reset=True)
    return Training(TableForms(X, lambda: features), reader.schema_, y, None, classes)


class Witness(ClassifierMixin, BaseEstimator):
    """Predicts class 1 for a row if it trained on the same first column or, with ``future``, a larger one."""

    def __init__(self, future=False):
        self.future = future

    def fit(self, X, y):
        self.seen_, self.classes_ = X[:, 0], np.unique(y)
        return self

    def predict(self, X):
        return (X[:, 0] <= self.seen_.max() if self.future else np.isin(X[:, 0], self.seen_)).astype(int)


@pytest.mark.parametrize(
    ("cv", "groups", "key"),
    [
        (None, None, ROW),
        (3, None, ROW),
        (LeaveOneOut(), None, ROW),
        (RepeatedKFold(n_splits=2, n_repeats=2, random_state=0), None, ROW),
        (ShuffleSplit(2, random_state=0), None, ROW),
        (PredefinedSplit(np.where(ROW < 40, -1, 0)), None, ROW),
        ([(ROW < 30, ROW >= 30)], None, ROW),
        (TimeSeriesSplit(3), None, ROW),
        (None, GROUP, GROUP),
        (4, [f"site {g}" for g in GROUP], GROUP),
        (GroupKFold(3), GROUP, GROUP),
        (GroupShuffleSplit(2, random_state=0), GROUP, GROUP),
    ],
)
def test_no_row_group_or_future_is_seen_and_the_final_fit_uses_every_row(cv, groups, key):
    witness = Witness(future=isinstance(cv, TimeSeriesSplit))
    fit = quick([("witness", witness)], cv=cv).fit(key[:, None], Y, groups=groups)
    assert fit.held_out_.sel({"class": 1}).max() == 0
    assert set(np.concatenate([member.seen_ for member in fit.members_["witness"]])) == set(key)


@pytest.mark.parametrize("members", [None, "trees", [("forest", RandomForestClassifier(50))]])
def test_out_of_bag_shortcuts_give_way_to_groups(members):
    copies, noise = np.repeat(X[:40], 4, axis=0), np.repeat(np.random.default_rng(0).integers(2, size=40), 4)
    held_out = quick(members).fit(copies, noise, groups=np.arange(160) // 4).held_out_
    assert (held_out.argmax("class") == held_out["observed"]).mean("row").max() < 0.75


def test_a_rows_label_does_not_reach_its_own_predictions():
    splits = list(KFold(3).split(X))

    def first_row(y):
        given = training(X, y, np.array([0, 1]))
        members = default_classifiers(given.schema, np.bincount(y)) + paper_trees()
        return cross_fit(members, given, splits, shortcuts=True, seed=0, n_jobs=None)[1][0]

    before = first_row(Y)
    assert 6 < np.isfinite(before[:, 0]).sum() < 16
    np.testing.assert_allclose(first_row(np.where(ROW == 0, 1 - Y, Y)), before, atol=1e-6)


def test_held_out_predictions_are_scikit_learns_and_unpredicted_rows_are_nan():
    member = LogisticRegression()
    expected = cross_val_predict(member, X, Y, cv=KFold(4), method="predict_proba")
    np.testing.assert_allclose(quick([("a", member)], cv=KFold(4)).fit(X, Y).held_out_[:, 0], expected)
    fit = BMCClassifier([("a", member), ("b", KNeighborsClassifier())], cv=TimeSeriesSplit(3)).fit(X, Y)
    assert fit.held_out_.isnull().all(["member", "class"]).to_numpy().tolist() == (ROW < 15).tolist()


def test_preprocessing_is_learnt_inside_each_fold():
    frame = pd.DataFrame({"x": np.where(ROW % 7, X[:, 0], np.nan), "kind": np.where(Y, "a", "b")})
    changed = frame.copy()
    changed.loc[1:19] = [[1e6, "new"]] * 19
    fits = [quick([("a", LogisticRegression())], cv=KFold(3)).fit(table, Y) for table in (frame, changed)]
    np.testing.assert_allclose(fits[0].held_out_[0], fits[1].held_out_[0])


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (KFold(3, shuffle=True, random_state=0), GROUP, "`groups` on both sides"),
        ([(ROW, ROW)], None, "both the training and the test"),
        (GroupKFold(3), None, "groups"),
        ([], None, "`cv`"),
        (1, None, "`cv`"),
        ("five", None, "`cv`"),
        (None, GROUP[1:], "`groups`"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_splits_that_would_leak_or_cannot_work_are_refused(cv, groups, message):
    with pytest.raises(ValueError, match=message):
        make_splits(cv, X, Y, groups, classify=True, seed=0)


def test_fitted_members_are_used_as_they_are():
    fitted = LogisticRegression().fit(X[:30], 1 - Y[:30])
    expected = fitted.predict_proba(X[30:])
    for estimator in (
        quick([("a", fitted)], cv="prefit"),
        clone(quick([("a", FrozenEstimator(fitted)), ("b", LogisticRegression())])),
    ):
        np.testing.assert_allclose(estimator.fit(X[30:], Y[30:]).held_out_[:, 0], expected)
    with pytest.raises(ValueError, match=r"'a'.*not fitted.*FrozenEstimator"):
        clone(quick([("a", fitted)], cv="prefit")).fit(X, Y)
    with pytest.raises(ValueError, match=r"'a'.*classes"):
        quick([("a", fitted)], cv="prefit").fit(X, Y + 1)


def test_a_fitted_member_may_know_more_classes_and_other_columns():
    frame, labels = pd.DataFrame(X, columns=list("abcde")), np.array(["x", "y", "z"])[ROW % 3]
    fitted = LogisticRegression().fit(frame[["d", "b"]], labels)
    fit = quick([("a", fitted)], cv="prefit").fit(frame[labels != "x"], labels[labels != "x"])
    np.testing.assert_allclose(fit.predict_proba(frame), fitted.predict_proba(frame[["d", "b"]]))


def test_regressors_go_the_same_way():
    X, y = make_regression(60, 3, random_state=0)
    forest = RandomForestRegressor(50, random_state=0, oob_score=True)
    members = read_members([("ridge", Ridge()), ("forest", forest)], prefit=False, classify=False)
    given = training(X, y, None)
    committee, held_out = cross_fit(
        members, given, list(KFold(3).split(X)), shortcuts=True, seed=0, n_jobs=None
    )
    np.testing.assert_allclose(held_out[:, 0, 0], cross_val_predict(Ridge(), X, y, cv=3))
    np.testing.assert_allclose(held_out[:, 1, 0], forest.fit(X, y).oob_prediction_)
    np.testing.assert_allclose(next(committee.predict_in_chunks(given.rows))[:, 1, 0], forest.predict(X))
