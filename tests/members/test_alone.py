"""A one-member ensemble predicts what its member does alone."""

from copy import deepcopy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV, SGDClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVR
from xgboost import XGBClassifier, XGBRegressor

import bmc_ppl as bmc
from bmc_ppl._estimators.base import draw_seed
from bmc_ppl._members import make_splits
from tests.fits import numbers

RNG = np.random.default_rng(0)
ROWS = 120
X = RNG.standard_normal((ROWS, 3))
SHOP = RNG.integers(40, size=ROWS)
Y = X[:, 0] - X[:, 1] + SHOP % 2 + 0.3 * RNG.standard_normal(ROWS)
ONE_TWO, WORDS = 1 + (Y > 1), np.where(Y > 1, "yes", "no")
FRAME = pd.DataFrame({"shop": pd.Categorical([f"s{k}" for k in SHOP]), "age": X[:, 0], "debt": X[:, 1]})
FRAME.index = FRAME.index[::-1] * 2
TEXT = FRAME.astype({"shop": str})
NOTES = [
    f"{'good' if y > 1 else 'poor'} shop{k} item{row}" for row, (k, y) in enumerate(zip(SHOP, Y, strict=True))
]
WEIGHTS, GROUPS = RNG.integers(2, 6, ROWS), np.arange(ROWS) // 6
SMALL = {"n_estimators": 4, "random_state": 0, "n_jobs": 1}


def ensemble(member, **options):
    kind = bmc.BMCClassifier if is_classifier(member) else bmc.BMCRegressor
    sampling = {"draws": 1, "tune": 0, "chains": 1, "compute_convergence_checks": False}
    return kind([("m", member)], method="equal", sample_kwargs=sampling, random_state=0, **options)


def piped(learner):
    return make_pipeline(StandardScaler(), learner)


def flatten(images):
    return images.reshape(len(images), -1)


class ReadsAge(RegressorMixin, BaseEstimator):
    def fit(self, X, y, exposure=0.0, tag=None):
        self.slope_, self.tag_ = ((y - exposure) * X["age"]).sum() / (X["age"] ** 2).sum(), tag
        return self

    def predict(self, X):
        return self.slope_ * X["age"]


class NeedsArray(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.slope_ = X[:, 0] @ y / (X[:, 0] @ X[:, 0])
        return self

    def predict(self, X):
        return self.slope_ * X[:, 0]


class ShiftedForest(RandomForestRegressor):
    def predict(self, X):
        return 10 + super().predict(X)


CASES = {
    "constraints by position": (XGBRegressor(monotone_constraints=(0, 1, -1), **SMALL), FRAME, Y),
    "lightgbm's categories": (LGBMRegressor(min_data_per_group=1, verbose=-1, **SMALL), FRAME, Y),
    "constraints by name": (HistGradientBoostingRegressor(max_iter=3, monotonic_cst={"age": 1}), FRAME, Y),
    "a column by name, and y's index": (ReadsAge(), TEXT, pd.Series(Y, FRAME.index)),
    "polars": (ReadsAge(), pl.from_pandas(TEXT), pl.Series(Y)),
    "a forest on a frame": (RandomForestClassifier(50, max_depth=2, random_state=0), FRAME[["age"]], WORDS),
    "recall of 1 and 2": (
        GridSearchCV(LogisticRegression(), {"alpha": [1e4, 1]}, scoring="recall", cv=2),
        X,
        ONE_TWO,
    ),
    "class weights in a grid": (
        GridSearchCV(LogisticRegression(), {"class_weight": [{1: 1, 2: 9}]}, cv=2),
        X,
        ONE_TWO,
    ),
    "texts": (make_pipeline(TfidfVectorizer(), MultinomialNB()), NOTES, WORDS),
    "a series of texts": (make_pipeline(TfidfVectorizer(), Ridge(solver="lsqr")), pd.Series(NOTES), Y),
    "records": (make_pipeline(DictVectorizer(sparse=False), Ridge()), TEXT.to_dict("records"), Y),
    "images": (make_pipeline(FunctionTransformer(flatten), Ridge()), RNG.random((ROWS, 2, 2)), Y),
    "a column of lists": (
        make_pipeline(make_column_transformer(("passthrough", ["age"])), Ridge()),
        FRAME.assign(tags=[[k] for k in SHOP]),
        Y,
    ),
    "stacking": (StackingRegressor([("ridge", Ridge())], cv=2), X, Y),
    "a kernel": (SVR(kernel="precomputed"), X @ X.T, Y),
    "sparse counts": (MultinomialNB(), sparse.coo_array((X > 0).astype(int)), WORDS),
    "changes X in place": (make_pipeline(StandardScaler(copy=False), Ridge()), 5 + X, Y),
}


@pytest.mark.parametrize("case", CASES)
def test_a_member_gets_the_users_table_and_labels(case):
    member, table, y = CASES[case]
    fit = ensemble(member, cv=KFold(2)).fit(table, y)
    ours = numbers(fit, table)
    np.testing.assert_allclose(
        ours, numbers(clone(member).fit(deepcopy(table), y), deepcopy(table)), rtol=1e-5, atol=1e-7
    )
    assert len(fit.predict_summary(table)) == ours.size and "weight" in fit._repr_html_()


@pytest.mark.parametrize(
    ("member", "table"),
    [
        (SVR(kernel="precomputed"), X @ X.T),
        (ShiftedForest(50, max_depth=2, random_state=0), X),
        (RandomForestRegressor(50, max_depth=2, max_samples=8 * ROWS, random_state=0), X),
    ],
    ids=["kernel", "subclass", "large bags"],
)
def test_held_out_predictions_come_from_folds_where_no_shortcut_holds(member, table):
    splits = make_splits(None, table, Y, None, classify=False, seed=draw_seed(0), refits=True)
    expected = cross_val_predict(member, table, Y, cv=splits)
    np.testing.assert_allclose(ensemble(member).fit(table, Y).held_out_[:, 0], expected)


GRID = {"ridge__alpha": [1, 300]}


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    ("member", "keyword"),
    [
        (RidgeCV(np.logspace(-1, 3, 9)), "sample_weight"),
        (piped(Ridge(50)), "ridge__sample_weight"),
        (TransformedTargetRegressor(piped(Ridge(50))), "ridge__sample_weight"),
        (GridSearchCV(piped(Ridge()), GRID, cv=2, scoring="r2"), "ridge__sample_weight"),
    ],
    ids=["own leave-one-out", "pipeline", "wrapped pipeline", "search"],
)
def test_a_member_gets_the_users_weights(member, keyword, routing):
    weights = WEIGHTS / 7 if routing else WEIGHTS
    with config_context(enable_metadata_routing=routing):
        fit = ensemble(member, cv=2).fit(X, Y, weights)
        alone = clone(member).fit(X, Y, **{"sample_weight" if routing else keyword: weights})
    np.testing.assert_allclose(fit.predict(X), alone.predict(X))


def test_routing_requests_are_followed_and_made_where_only_routing_reaches_a_learner():
    def asks(step, request=True):
        return step.set_fit_request(sample_weight=request)

    with config_context(enable_metadata_routing=True):
        both = make_pipeline(asks(StandardScaler()), asks(Ridge(50)))
        alias = make_pipeline(asks(StandardScaler(), False), asks(Ridge(50), "other"))
        for member, extra, alone in [
            (both, {}, {"sample_weight": WEIGHTS}),
            (alias, {"other": GROUPS}, {"other": GROUPS}),
            (asks(Ridge(50), False), {}, {}),
        ]:
            fit = ensemble(member, cv=2).fit(X, Y, WEIGHTS, **extra)
            np.testing.assert_allclose(fit.predict(X), clone(member).fit(X, Y, **alone).predict(X))
        voted = VotingRegressor([("a", piped(Ridge(50))), ("b", asks(XGBRegressor(**SMALL)))]).fit(
            X, Y, sample_weight=WEIGHTS / 7
        )
        rest = OneVsRestClassifier(asks(LogisticRegression())).fit(X, WORDS, sample_weight=WEIGHTS / 7)
    for member, y, alone in [
        (VotingRegressor([("a", piped(Ridge(50))), ("b", XGBRegressor(**SMALL))]), Y, voted),
        (OneVsRestClassifier(LogisticRegression()), WORDS, rest),
    ]:
        np.testing.assert_allclose(
            numbers(ensemble(member, cv=2).fit(X, y, WEIGHTS / 7), X), numbers(alone, X)
        )


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    ("member", "y"),
    [
        (GridSearchCV(piped(Ridge()), GRID, cv=GroupKFold(2)), Y),
        (piped(GridSearchCV(Ridge(), {"alpha": [1, 300]}, cv=GroupKFold(2))), Y),
        (CalibratedClassifierCV(LogisticRegression(), cv=GroupKFold(2)), WORDS),
    ],
    ids=["search", "search in a pipeline", "only by routing"],
)
def test_a_member_gets_the_users_groups(member, y, routing):
    with config_context(enable_metadata_routing=routing):
        fit = ensemble(member, cv=2).fit(X, y, groups=GROUPS)
    with config_context(enable_metadata_routing=True):
        np.testing.assert_allclose(numbers(fit, X), numbers(clone(member).fit(X, y, groups=GROUPS), X))


def test_fit_parameters_are_cut_to_each_fold_and_drop_removes_a_member():
    members = [("m", ReadsAge()), ("other", Ridge())]
    estimator = ensemble(ReadsAge(), cv=KFold(2)).set_params(members=members, other="drop")
    given = {"exposure": X[:, 2], "tag": "kept"}
    fit = clone(estimator).fit(FRAME, Y, m__exposure=X[:, 2], m__tag="kept", other__anything=1)
    assert list(fit.members_) == ["m"] and fit.members_["m"][0].tag_ == "kept"
    np.testing.assert_allclose(
        fit.held_out_[:, 0], cross_val_predict(ReadsAge(), FRAME, Y, cv=2, params=given)
    )
    assert estimator.set_params(other=Ridge(3)).get_params()["other__alpha"] == 3
    with pytest.raises(TypeError, match="'mm__tag'"):
        fit.fit(FRAME, Y, mm__tag=1)


def test_a_member_that_refuses_the_table_gets_the_least_change_that_it_takes():
    constrained = XGBRegressor(monotone_constraints=(0, 1, -1), **SMALL)
    expected = clone(constrained).fit(FRAME, Y).predict(FRAME)
    np.testing.assert_allclose(ensemble(constrained, cv=2).fit(TEXT, Y).predict(TEXT), expected)
    expected = NeedsArray().fit(X, Y).predict(X)
    np.testing.assert_allclose(ensemble(NeedsArray(), cv=2).fit(TEXT, Y).predict(TEXT), expected)
    keyed = LogisticRegression(class_weight={1: 1, 2: 9})
    fit = ensemble(keyed, cv=2).fit(X, ONE_TWO.astype(object))
    np.testing.assert_allclose(fit.predict_proba(X), clone(keyed).fit(X, ONE_TWO).predict_proba(X))
    expected = XGBClassifier(**SMALL).fit(FRAME, ONE_TWO - 1).predict_proba(FRAME)
    fit = ensemble(XGBClassifier(**SMALL), cv=2).fit(FRAME, WORDS)
    np.testing.assert_allclose(fit.predict_proba(FRAME), expected, rtol=1e-5)


class FailsWithoutTheLastRow(ReadsAge):
    def fit(self, X, y):
        if isinstance(X, pd.DataFrame) and FRAME.index[-1] not in X.index:
            raise ValueError("my own fault")
        return self

    def predict(self, X):
        return np.zeros(len(X))


@pytest.mark.parametrize(
    ("member", "table", "y", "message"),
    [
        (XGBRegressor(monotone_constraints=(0, 1), enable_categorical=False), TEXT, Y, "dtypes"),
        (HistGradientBoostingRegressor(monotonic_cst={"aeg": 1}), FRAME, Y, "aeg"),
        (LogisticRegression(class_weight={0: 1, 1: 5}), X, WORDS, "class_weight"),
        (MultinomialNB(), TEXT, WORDS, "string to float.*Negative values"),
        (FailsWithoutTheLastRow(), TEXT, Y, "my own fault"),
        (LGBMRegressor(), pl.from_pandas(TEXT.assign(debt=np.inf)), Y, "numbers only.*\n.*infinite"),
        (Ridge(), NOTES, Y, "cannot be encoded"),
        (SVR(kernel="precomputed"), X, Y, "square"),
    ],
)
def test_no_encoding_hides_a_members_own_error(member, table, y, message):
    with pytest.raises(ValueError, match=f"(?s)'m'.*{message}"):
        ensemble(member, cv=KFold(2)).fit(table, y)


@pytest.mark.parametrize(
    "member",
    [XGBRegressor(**SMALL), LGBMRegressor(min_data_per_group=1, verbose=-1, **SMALL)],
    ids=["xgb", "lgb"],
)
def test_new_rows_that_a_member_cannot_take_are_restored_to_its_form(member):
    table = FRAME.assign(shop=pd.Categorical(SHOP % 5 * 10, categories=[40, 30, 20, 10, 0]))
    fit = ensemble(member, cv=2).fit(table, Y + 3 * (SHOP % 5))
    expected, plain = fit.predict(table), table.astype({"shop": int})
    for new in (plain, pl.from_pandas(plain), table.astype({"shop": str})):
        np.testing.assert_array_equal(fit.predict(new), expected)
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_array_equal(fit.predict(plain.to_numpy()), expected)
    unseen = table.assign(shop=pd.Categorical([99, *table["shop"][1:]]))
    np.testing.assert_array_equal(fit.predict(unseen)[1:], expected[1:])


def test_a_first_gap_at_predict_is_filled_also_after_saving(tmp_path):
    bmc.save(
        ensemble(KNeighborsRegressor(algorithm="brute"), cv=2).fit(FRAME[["age", "debt"]], Y),
        tmp_path / "fit",
    )
    fit = bmc.load(tmp_path / "fit")
    filled = fit.predict(FRAME.assign(age=FRAME["age"].median()))
    np.testing.assert_array_equal(fit.predict(FRAME.assign(age=np.nan)), filled)


def test_large_decision_scores_keep_their_order():
    member, large = SGDClassifier(loss="squared_hinge", random_state=0, max_iter=20, tol=None), 30_000 * X
    fit = ensemble(member, cv=2).fit(large, WORDS)
    alone = roc_auc_score(WORDS, clone(member).fit(large, WORDS).decision_function(large))
    assert roc_auc_score(WORDS, fit.predict_proba(large)[:, 1]) == alone
