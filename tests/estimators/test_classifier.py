import pickle
import tracemalloc

import arviz as az
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
import xarray as xr
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import (
    check_sample_weight_equivalence_on_dense_data,
    parametrize_with_checks,
)
from xgboost import XGBClassifier

from bmc_ppl import BMCClassifier, inference, models
from bmc_ppl.inference._combination.prediction import MEAN_DRAWS, PoolDraws
from tests.monte_carlo import assert_mean, assert_same_moments

pytestmark = pytest.mark.filterwarnings("ignore::bmc_ppl.inference._core.convergence.ConvergenceWarning")

X, Y = make_classification(300, 5, n_informative=3, n_classes=3, n_clusters_per_class=1, random_state=0)
LABELS = np.array(["low", "mid", "top"])[Y]
FRAME = pd.DataFrame(X, columns=list("abcde"), index=np.arange(300)[::-1] * 2).assign(
    a=lambda frame: frame["a"].where(np.arange(300) % 9 > 0),
    colour=np.where(X[:, 1] > 0, "red", "blue"),
    day=pd.date_range("2020-01-01", periods=300),
    id=[f"row {row}" for row in range(300)],
    empty=None,
)
CHEAP = [("logistic", LogisticRegression()), ("tree", DecisionTreeClassifier(max_depth=3))]
FEW = {"draws": 50, "tune": 50, "chains": 1, "compute_convergence_checks": False}


def quick(members=CHEAP, **options):
    return BMCClassifier(members, **{"sample_kwargs": FEW, "random_state": 0, **options})


@pytest.fixture(scope="module")
def fit():
    return BMCClassifier(random_state=0).fit(FRAME[:200], LABELS[:200])


@parametrize_with_checks([quick()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_default_library_takes_whole_weights_as_repeated_rows():
    check_sample_weight_equivalence_on_dense_data("BMCClassifier", quick(None))


def test_the_default_predicts_a_messy_table_and_converges(fit):
    assert (
        fit.score(FRAME[200:], LABELS[200:])
        >= LogisticRegression().fit(X[:200], Y[:200]).score(X[200:], Y[200:]) - 0.02
    )
    assert fit.trace_.posterior.attrs["inference_library"] == "bmc_ppl"
    summary = az.summary(fit.trace_, var_names="weights", round_to="none")
    assert list(summary.index) == [f"weights[{name}]" for name in fit.members_]
    assert summary["r_hat"].max() < 1.01
    assert fit.trace_.observed_data["weights_observed"].to_numpy().tolist() == Y[:200].tolist()
    assert "extra_trees" in fit._repr_html_() and "members fixed" in fit._repr_html_()


def test_the_log_likelihood_on_request_is_that_of_the_held_out_rows(fit):
    trace = pm.compute_log_likelihood(fit.trace_.copy(), model=fit.model_, progressbar=False)[
        "log_likelihood"
    ]
    draws = PoolDraws.from_trace(fit.trace_, "weights", "sharpened").predict(
        fit.held_out_.to_numpy().astype(np.float32).astype(float)
    )
    np.testing.assert_allclose(
        trace["weights_observed"], np.log(draws[:, :, np.arange(200), Y[:200]]), atol=1e-8
    )


def test_draws_summary_and_probabilities_agree(fit):
    new = FRAME[200:220]
    draws, summary = fit.predict_draws(new), fit.predict_summary(new, prob=0.5)
    assert draws.sizes == {"chain": 4, "draw": 1000, "row": 20, "class": 3}
    # predict_proba averages a subset of the draws; allow two of its Monte Carlo errors.
    error = np.abs(draws.mean(["chain", "draw"]) - fit.predict_proba(new))
    assert (error < 2 * draws.std(["chain", "draw"]) / np.sqrt(MEAN_DRAWS)).all()
    row = draws.sel({"row": new.index[3], "class": "mid"})
    expected = [row.mean(), row.std(), *row.quantile([0.25, 0.75])]
    np.testing.assert_allclose(summary.loc[new.index[3], "mid"], expected)


def test_reordered_columns_polars_new_levels_and_pickles(fit):
    new = FRAME[200:]
    expected = fit.predict_proba(new)
    np.testing.assert_array_equal(fit.predict_proba(new[new.columns[::-1]]), expected)
    np.testing.assert_array_equal(fit.predict_proba(pl.from_pandas(new)), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).predict_proba(new), expected)
    assert (fit.predict(new.assign(colour="green")) == LABELS[200:]).mean() > 0.7


def test_held_out_predictions_rebuild_the_posterior():
    fit = BMCClassifier(CHEAP, pool="linear", concentration=2, random_state=0).fit(X, LABELS)
    with pm.Model() as model:
        models.combination("w", fit.held_out_, concentration=2)
    assert_same_moments(
        inference.sample(model, random_seed=1).posterior["w"], fit.trace_.posterior["weights"]
    )
    share = np.linspace(0, 1, 2001)[1:-1]
    true = fit.held_out_.to_numpy()[np.arange(300), :, Y]
    density = share * (1 - share) * np.exp(np.log(true @ [share, 1 - share]).sum(axis=0))
    assert_mean(fit.trace_.posterior["weights"][..., 0], share @ density / density.sum())


def test_whole_sample_weights_are_repeated_rows_in_the_posterior():
    members = [(name, FrozenEstimator(clone(member).fit(X[:200], Y[:200]))) for name, member in CHEAP]
    counts = np.arange(100) % 4
    copies = 200 + np.repeat(np.arange(100), counts)
    weighted = BMCClassifier(members, random_state=0).fit(X[200:], Y[200:], counts)
    repeated = BMCClassifier(members, random_state=1).fit(X[copies], Y[copies])
    for name in ("weights", "weights_sharpness"):
        assert_same_moments(weighted.trace_.posterior[name], repeated.trace_.posterior[name])


def test_a_member_without_sample_weight_gets_repeats_or_is_named():
    estimator = quick([("near", KNeighborsClassifier())], cv=KFold(3))
    assert estimator.fit(X, Y, np.full(300, 2)).members_["near"][0].n_samples_fit_ == 600
    with pytest.raises(ValueError, match=r"'near'.*sample_weight"):
        estimator.fit(X, Y, np.linspace(0.5, 1, 300))
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 9]}, cv=KFold(3, shuffle=True))
    with pytest.raises(ValueError, match=r"'search'.*leak into its own `cv`"):
        quick([("search", search)]).fit(X, Y, np.full(300, 2))


@pytest.mark.parametrize(
    "classes",
    [
        [-5, 0, 10**12],
        [0.5, 1.5, 2.5],
        ["a", 1, "b"],
        [False, True, True],
        np.arange(3).astype("datetime64[D]"),
    ],
)
def test_labels_come_back_as_given(classes):
    y = [classes[k] for k in Y]
    fit = quick().fit(X, y)
    assert np.mean([a == b for a, b in zip(fit.predict(X), y, strict=True)]) > 0.8
    assert "accuracy" in fit._repr_html_()


@pytest.mark.parametrize("members", [None, "trees", [("xgboost", XGBClassifier(n_estimators=5)), *CHEAP]])
def test_a_class_of_one_row(members):
    y = np.where(np.arange(60) == 7, "alone", LABELS[:60])
    assert quick(members).fit(X[:60], y).predict_proba(X).shape == (300, 4)


def test_two_rows_are_enough():
    assert np.isfinite(quick(None).fit(X[:2], [0, 1]).predict_proba(X)).all()


@pytest.mark.parametrize("table", [FRAME, pl.from_pandas(FRAME)], ids=["pandas", "polars"])
def test_members_of_every_kind_learn_from_a_messy_table(table):
    columns = make_column_transformer((SimpleImputer(), list("abcde")), (OneHotEncoder(), ["colour"]))
    members = {
        "own columns": make_pipeline(columns, LogisticRegression()),
        "own imputer": make_pipeline(
            SimpleImputer(keep_empty_features=True), StandardScaler(), LogisticRegression()
        ),
        "no probabilities": make_pipeline(StandardScaler(), SVC()),
        "votes only": make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo")),
        "weights by label": DecisionTreeClassifier(class_weight={"low": 2, "mid": 1, "top": 1}),
        "lightgbm": LGBMClassifier(n_estimators=10, verbose=-1),
        "xgboost": XGBClassifier(n_estimators=10),
    }
    fit = quick(list(members.items()), cv=3).fit(table, LABELS)
    assert (fit.held_out_.idxmax("class") == fit.held_out_["observed"]).mean("row").min() > 0.75
    assert fit.score(table[list(table.columns)[::-1]], LABELS) > 0.85


def test_sparse_input_stays_sparse_for_members_that_take_it():
    counts = np.abs(X) * (X > 0)
    members = [("bayes", MultinomialNB()), ("forest", RandomForestClassifier(50))]
    dense, fit = (quick(members, method="bma").fit(x, Y) for x in (counts, sparse.csc_array(counts)))
    np.testing.assert_allclose(fit.held_out_[:, 0], dense.held_out_[:, 0])
    with pytest.raises(ValueError, match="take sparse input"):
        quick(None).fit(sparse.eye_array(30_000), np.tile(Y, 100))


def test_inside_scikit_learns_tools():
    search = GridSearchCV(
        make_pipeline(StandardScaler(), quick(CHEAP[1:])), {"bmcclassifier__tree__max_depth": [1, 4]}, cv=2
    )
    assert search.fit(X, Y).best_params_ == {"bmcclassifier__tree__max_depth": 4}
    scores = cross_validate(
        quick(), X, LABELS, cv=2, scoring="neg_log_loss", params={"groups": np.arange(300) // 3}
    )
    assert scores["test_score"].min() > -0.6


def test_processes_and_a_dask_cluster_give_the_same_fit():
    from dask.distributed import Client, LocalCluster

    def trace(**options):
        members = [*CHEAP, ("forest", RandomForestClassifier(50))]
        return quick(members, **options).fit(FRAME, LABELS).trace_.posterior["weights"]

    local = trace()
    xr.testing.assert_equal(trace(n_jobs=2), local)
    cluster = LocalCluster(1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        client.get_task_stream()
        xr.testing.assert_equal(trace(), local)
        assert client.get_task_stream()


@pytest.mark.parametrize("method", ["bma", "grid", "adaptive", "equal"])
def test_the_papers_methods_score_training_rows_of_trees_unless_told(method):
    fit = quick("trees", method=method).fit(FRAME[:200], LABELS[:200])
    assert fit.scored_.notnull().all() and not hasattr(fit, "held_out_")
    assert fit.trace_.posterior["weights"].sizes["member"] == 10
    assert fit.score(FRAME[200:], LABELS[200:]) > 0.75
    assert fit.predict_draws(FRAME[:2]).shape == (1, 50, 2, 3)
    assert ("no posterior" in fit._repr_html_()) == (method == "adaptive")
    fit.set_params(score_on="held_out").fit(FRAME, LABELS)
    assert fit.held_out_.notnull().mean() == pytest.approx(1 / np.e, abs=0.03)


def test_trees_are_combined_linearly_on_their_out_of_bag_rows():
    fit = quick("trees").fit(X, Y)
    assert list(fit.trace_.posterior) == ["weights"]
    assert fit.held_out_.notnull().mean() == pytest.approx(1 / np.e, abs=0.03)
    assert fit.predict_proba(X).min() > 0


def test_bma_predicts_with_the_exact_posterior():
    fitted = [member.fit(X[:20], Y[:20] > 0) for member in (LogisticRegression(), GaussianNB())]
    fit = quick(list(zip("ab", fitted, strict=True)), method="bma", cv="prefit").fit(X[20:60], Y[20:60] > 0)
    accuracy = np.array([member.score(X[20:60], Y[20:60] > 0) for member in fitted])
    odds = (accuracy**accuracy * (1 - accuracy) ** (1 - accuracy)) ** 40
    np.testing.assert_allclose(
        fit.predict_proba(X), np.average([m.predict_proba(X) for m in fitted], 0, odds)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, "`method`"),
        ({"pool": "mean"}, "`pool`"),
        ({"concentration": 0}, "`concentration`"),
        ({"score_on": "test"}, "`score_on`"),
        ({"sample_kwargs": 5}, "`sample_kwargs`"),
        ({"sample_kwargs": {"draws": 0}}, "`draws`"),
        ({"random_state": "x"}, "`random_state`"),
        ({"members": "forest"}, "`members`"),
        ({"members": []}, "`members`"),
        ({"members": [LogisticRegression()]}, "`members`"),
        ({"members": CHEAP * 2}, "more than one named 'logistic'"),
        ({"members": [("ridge", Ridge())]}, "'ridge'.*classifier"),
        ({"members": [("class", GaussianNB)]}, "'class'"),
        ({"members": [*CHEAP, ("counts", MultinomialNB())]}, "'counts'.*Negative"),
        ({"members": None, "cv": "prefit"}, "prefit"),
        ({"members": [("gone", "drop")]}, "`members`"),
        ({"method": "bma", "pool": "geometric"}, "`pool='geometric'` is not used"),
        ({"method": "grid", "concentration": [1, 2]}, "`concentration=.* is not used"),
        ({"score_on": "training", "cv": 3}, "`cv=3` is not used"),
        ({"method": "adaptive", "sample_kwargs": {"target_accept": 0.9}}, "target_accept.*does not use"),
        ({"members": [(f"m{k}", GaussianNB()) for k in range(15)], "method": "grid"}, r"3\^15"),
    ],
)
def test_a_bad_argument_is_named_and_the_earlier_fit_stays(options, message):
    fit = quick().fit(X[:50], Y[:50])
    earlier = fit.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        fit.set_params(**options).fit(X[:, :3], LABELS)
    np.testing.assert_array_equal(fit.predict_proba(X), earlier)


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match="1,200 classes"):
        quick(None).fit(np.tile(X, (4, 1)), np.arange(1200))


def test_probabilities_never_hold_draws_by_rows():
    fit, rows = BMCClassifier(CHEAP, random_state=0).fit(X, Y), np.tile(X, (50, 1))
    tracemalloc.start()
    fit.predict_proba(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000 * len(rows) / 20
