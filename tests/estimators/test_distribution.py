"""The regressor's distribution of a new observation."""

import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.dummy import DummyRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import bmc_ppl as bmc
from bmc_ppl import inference
from bmc_ppl._estimators.distribution.conditionals import Conditionals, HeldOut
from bmc_ppl._estimators.distribution.quantile_forest import QuantileForest, Sample, sample_quantiles
from tests.fits import FEW, SEEDED, table

RNG = np.random.default_rng(0)
X, NOISE = RNG.uniform(-1, 1, (4000, 3)), RNG.standard_normal(4000)
NEW, LINE = X[1000:], 3 * X[:, 0]
COSTS = RNG.lognormal(X[:, 0], 1)
OUTCOMES = {
    "skewed": LINE + RNG.exponential(1, 4000),
    "uneven": LINE + NOISE * np.where(X[:, 1] > 0, 2, 0.4),
    "costs": COSTS,
    "costs or nothing": COSTS * (RNG.random(4000) < 0.5 + 0.3 * X[:, 0]),
    "gains or nothing": (LINE + NOISE) * (RNG.random(4000) < 0.5),
    "capped": np.minimum(LINE + NOISE, 1.5),
}
LINEAR = [("line", LinearRegression())]
NEIGHBOURS = [("near", KNeighborsRegressor(10)), ("tree", DecisionTreeRegressor(max_depth=3))]


def fitted(X, y, members=LINEAR, **given):
    return bmc.BMCRegressor(members, cv=KFold(4), **SEEDED).fit(X, y, **given)


@cache
def shared(name):
    return fitted(X[:1000], OUTCOMES[name][:1000]), OUTCOMES[name][1000:]


def inside(fit, new, y):
    low, high = fit.predict_interval(new).T
    return (low <= y) & (y <= high)


@pytest.mark.parametrize("name", ["skewed", "costs"])
def test_each_tail_holds_its_share_of_skewed_noise(name):
    fit, y = shared(name)
    low, high = fit.predict_interval(NEW).T
    assert [np.mean(y < low), np.mean(y > high)] == pytest.approx([0.05, 0.05], abs=0.02)


def test_the_width_follows_an_input_that_the_mean_does_not():
    fit, y = shared("uneven")
    noisy, held, (mean, std) = NEW[:, 1] > 0, inside(fit, NEW, y), fit.predict(NEW, return_std=True)
    assert [held[noisy].mean(), held[~noisy].mean()] == pytest.approx([0.9, 0.9], abs=0.04)
    assert [np.median(std[noisy]), np.median(std[~noisy])] == pytest.approx([2, 0.4], rel=0.2)
    np.testing.assert_array_equal(mean, fit.predict(NEW))


@pytest.mark.parametrize("name", ["costs", "costs or nothing"])
def test_an_outcome_that_is_never_negative_gets_no_negative_bound(name):
    assert shared(name)[0].predict_quantiles(np.r_[NEW, 20 * NEW], [1e-6, 0.05]).min() == 0


@pytest.mark.parametrize(
    ("name", "mass"), [("costs or nothing", 0), ("gains or nothing", 0), ("capped", 1.5)]
)
def test_a_mass_is_kept(name, mass):
    fit, y = shared(name)
    draws = fit.sample_observations(NEW, random_state=0).to_numpy()
    assert np.mean(draws == mass) == pytest.approx(np.mean(y == mass), abs=0.05)


def test_a_rare_outcome_where_most_are_zero_does_not_inflate_the_tails_elsewhere():
    y = np.maximum(LINE + NOISE / 2 - 1, 0) + 2 * (np.arange(4000) % 100 == 0)
    fit = fitted(X[:500], y[:500], NEIGHBOURS)
    mean, std = fit.predict(NEW, return_std=True)
    assert np.sqrt(np.mean(std**2)) == pytest.approx(np.sqrt(np.mean((mean - y[1000:]) ** 2)), rel=0.3)
    quantiles = fit.predict_quantiles(NEW, [0.95, 0.999])
    assert np.mean(y[1000:] > quantiles[:, 1]) < 0.01
    np.testing.assert_allclose(quantiles[:, 0], fit.predict_interval(NEW)[:, 1], atol=1e-9)


@pytest.mark.parametrize("name", ["uneven", "costs or nothing"])
def test_quantiles_draws_and_the_standard_deviation_are_of_one_distribution(name):
    fit, levels = shared(name)[0], np.array([0.9, 0.8, 0.85, 0.99])
    quantiles, std = fit.predict_quantiles(NEW[:2], levels), fit.predict(NEW[:2], return_std=True)[1]
    draws = fit.sample_observations(np.repeat(NEW[:2], 1000, axis=0), random_state=0).to_numpy()
    for row, own in enumerate(np.split(draws, 2, axis=2)):
        assert (own.reshape(-1, 1) <= quantiles[row]).mean(axis=0) == pytest.approx(levels, abs=0.015)
        assert own.std() == pytest.approx(std[row], rel=0.05)
    assert (np.diff(fit.predict_quantiles(3 * NEW[:200], np.arange(1, 100) / 100)) >= 0).all()


def test_scaled_residuals_cover_from_thirty_rows():
    held = []
    for start in range(0, 900, 30):
        rows, y = slice(start, start + 30), OUTCOMES["skewed"]
        given = HeldOut(X[rows], np.zeros(3, bool), y[rows], LINE[rows] + 1, np.ones(30), np.arange(30))
        quantiles = Conditionals.fit(given, np.random.default_rng(start))[0].quantiles(
            NEW[:300], LINE[1000:1300] + 1, np.array([0.05, 0.5, 0.95])
        )
        held.append((quantiles[:, 0, 0] < y[1000:1300]) & (y[1000:1300] < quantiles[:, 0, 2]))
    assert np.mean(held) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("shift", [0, 15])
def test_intervals_widen_where_members_cannot_follow_a_trend(shift):
    x = 5 + 5 * X[:300, :1]
    fit, at = fitted(x, shift + 2 * x[:, 0] + NOISE[:300], NEIGHBOURS), np.array([-12, 5, 12, 16])
    low, high = fit.predict_interval(at[:, None]).T - shift - 2 * at
    assert (stats.norm.cdf(high) - stats.norm.cdf(low) > 0.8).all() and high[1] - low[1] < 4


def test_the_model_holds_the_distribution_and_samples_to_the_same_posterior():
    y = OUTCOMES["costs"][:100]
    fit = bmc.BMCRegressor(NEIGHBOURS, random_state=0).fit(X[:100], y, sample_weight=1 + np.arange(100) % 2)
    again = inference.sample(fit.model_, random_seed=1, progressbar=False)
    assert {rv.name for rv in fit.model_.observed_RVs} == {"weights_observed", "distribution_observed"}
    for name in ("weights", "distribution"):
        ours, theirs = (trace.posterior[name].mean(("chain", "draw")) for trace in (fit.trace_, again))
        np.testing.assert_allclose(ours, theirs, atol=0.02)
    assert fit.trace_.sample_stats["lp"].mean() == pytest.approx(again.sample_stats["lp"].mean(), abs=1)


@pytest.mark.parametrize("related", ["copies", "groups"])
def test_a_row_is_not_judged_by_its_copies_or_its_group(related):
    units = np.repeat(np.arange(150), 4)
    jitter, groups = (0, None) if related == "copies" else (1e-3 * X[:600], units)
    fit = bmc.BMCRegressor(LINEAR, **SEEDED).fit(X[units] + jitter, (LINE + NOISE)[units], groups=groups)
    assert inside(fit, NEW, (LINE + NOISE)[1000:]).mean() == pytest.approx(0.9, abs=0.05)


def test_row_weights_count_in_the_distribution_of_prefit_members():
    noisy, members = np.arange(600) % 2, [("line", FrozenEstimator(LinearRegression().fit(X, LINE)))]
    y = LINE[:600] + NOISE[:600] * np.where(noisy, 10, 1)
    fit = bmc.BMCRegressor(members, **SEEDED).fit(X[:600], y, sample_weight=np.where(noisy, 1, 200))
    assert np.median(np.diff(fit.predict_interval(NEW))) == pytest.approx(3.3, rel=0.15)


def test_noise_follows_a_text_column_beside_gaps():
    site = np.array(["a", "b", "c"])[np.arange(4000) % 3]
    frame = pd.DataFrame({"site": site, "x": np.where(X[:, 2] > 0.8, np.nan, X[:, 0])})
    y = NOISE * np.where(site == "b", 5, 1)
    fit = fitted(frame[:600], y[:600], [("mean", DummyRegressor())])
    assert pd.Series(inside(fit, frame[600:], y[600:])).groupby(site[600:]).mean().between(0.85, 0.95).all()
    assert np.isfinite(fit.predict_interval(frame[:3].assign(site=["a", "unseen", None]))).all()


def test_wide_sparse_rows_and_plain_texts_get_intervals():
    wide = sparse.hstack([sparse.random(4000, 60, 0.01, random_state=0), X]).tocsr()
    y = OUTCOMES["uneven"]
    widths = np.diff(fitted(wide[:500], y[:500], [("ridge", Ridge(5))]).predict_interval(wide[1000:]))
    assert np.median(widths[NEW[:, 1] > 0]) > 2.5 * np.median(widths[NEW[:, 1] < 0])
    texts, y = [f"{'good' if x > 0 else 'bad'} day" for x in X[:, 0]], np.sign(X[:, 0]) + NOISE
    fit = fitted(texts[:300], y[:300], [("words", make_pipeline(CountVectorizer(), LinearRegression()))])
    assert inside(fit, texts[300:], y[300:]).mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("value", [0.0, -3.3])
def test_a_constant_outcome_has_no_spread(value):
    fit = fitted(X[:40], np.full(40, value), NEIGHBOURS)
    assert (fit.predict_interval(X[:40]) == value).all()
    assert (fit.sample_observations(X[:40]) == value).all()


def test_bad_levels_and_too_many_draws_are_refused():
    fit = shared("skewed")[0]
    with pytest.raises(ValueError, match="`levels` must"):
        fit.predict_quantiles(NEW, [5, 95])
    with pytest.raises(ValueError, match="Pass at most 6,250,000 rows"):
        fit.sample_observations(np.broadcast_to(X[0], (6_250_001, 3)))


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_old_file_gets_a_distribution_from_its_held_out_rows(version):
    fit = bmc.load(Path(__file__).parents[1] / "saved" / version / "regressor.nc")
    assert inside(fit, *table(300, seed=1)).mean() == pytest.approx(0.9, abs=0.08)


def test_an_outlier_is_named_and_student_members_do_not_train_on_it():
    y, frame = LINE + NOISE, pd.DataFrame(X).rename(index="r{}".format, columns=str)
    spoilt, members = np.where(np.arange(300) == 7, 1000, y[:300]), [*LINEAR, *NEIGHBOURS]
    with pytest.warns(UserWarning, match="y is 1000 in row 'r7'.*noise='student'"):
        fitted(frame[:300], spoilt, members)
    student = bmc.BMCRegressor(members, noise="student", cv=KFold(4).split(spoilt), sample_kwargs=FEW)
    fits = student.set_params(random_state=0).fit(frame[:300], spoilt), fitted(frame[:300], y[:300], members)
    robust, clean = (np.sqrt(np.mean((fit.predict(frame[300:]) - y[300:]) ** 2)) for fit in fits)
    assert robust < 1.1 * clean
    assert inside(student, frame[300:], y[300:]).mean() == pytest.approx(0.9, abs=0.04)


def test_a_heavy_tail_is_not_taken_for_an_outlier():
    with warnings.catch_warnings(action="error", category=UserWarning):
        fitted(X[:500], COSTS[:500] ** 2)


@pytest.mark.parametrize("least", [0, 25])
@pytest.mark.parametrize("training", [False, True])
def test_the_forest_agrees_with_weights_from_scikit_learns_paths(least, training):
    class Kept(DecisionTreeRegressor):
        def fit(self, *arguments, **options):
            trees.append(super().fit(*arguments, **options).tree_)
            return self

    trees, inputs, levels = [], (100 * X[:200]).round().astype(np.float32), np.array([0.1, 0.5, 0.8])
    sample = Sample(OUTCOMES["uneven"][:200], 1.0 + np.arange(200) % 3, np.arange(200) // 2)
    learner = Kept(min_samples_leaf=3)
    forest = QuantileForest.grow(learner, inputs, sample.values, sample, 20, np.random.default_rng(0))
    found = forest.quantiles(inputs[:10], levels, sample.units[:10] if training else None, least)
    paths = [tree.decision_path(inputs).toarray() > 0 for tree in trees]
    for row, unit in enumerate(sample.units[:10]):
        weights = np.zeros(200)
        for path in np.array(range(20))[forest.unseen[unit] | (not training)]:
            node = np.flatnonzero(paths[path][row] & (paths[path].sum(axis=0) >= least))[-1]
            near = sample.counts * paths[path][:, node] * ((sample.units != unit) | (not training))
            weights += near / near.sum()
        expected = sample_quantiles(sample.values[weights > 0], weights[weights > 0], levels)
        np.testing.assert_allclose(found[row], expected)


def test_equal_weights_give_weibulls_quantiles():
    levels = np.array([0.05, 0.3, 0.5, 0.95])
    expected = np.quantile(NOISE[:30], levels, method="weibull")
    np.testing.assert_allclose(sample_quantiles(NOISE[:30], np.ones(30), levels), expected)
