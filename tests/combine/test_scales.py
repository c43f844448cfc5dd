"""Members that model a transform of the outcome, and densities beside masses."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bmc_ppl as bmc
from tests.combine.members import QUICK, left_out_normal, normal, poisson

RNG = np.random.default_rng(0)
SIZES, NEW_SIZES = RNG.lognormal(2, 0.5, (2, 80))
COUNTS = RNG.negative_binomial(2, 0.35, 80)


def reciprocal(values):
    return 10 / values


def members_with(forward, **options):
    moved = forward(SIZES)
    return {"plain": normal(5.0, SIZES), "moved": normal(moved.std(), moved, name="z", **options)}


@pytest.mark.parametrize(
    ("transform", "forward", "slope"),
    [
        ("log", np.log, 1 / SIZES),
        (np.log1p, np.log1p, 1 / (1 + SIZES)),
        ("log10", np.log10, np.log10(np.e) / SIZES),
        ("sqrt", np.sqrt, 0.5 / np.sqrt(SIZES)),
        ("linear", stats.zscore, 1 / SIZES.std()),
        ((reciprocal, reciprocal), reciprocal, 10 / SIZES**2),
    ],
)
def test_a_transform_gives_the_jacobian_and_the_way_back(transform, forward, slope, tmp_path):
    members = members_with(forward)
    with pytest.raises(ValueError, match=r"observed different values.*transforms"):
        bmc.combine(members)
    bmc.save(bmc.combine(members, transforms={"moved": transform}, **QUICK), tmp_path / "blend")
    blend = bmc.load(tmp_path / "blend", trusted=[reciprocal] * isinstance(transform, tuple))
    expected = az.loo(members["moved"], pointwise=True).elpd_i + np.log(slope)
    np.testing.assert_allclose(blend.scores["log_density"].sel(member="moved"), expected, rtol=1e-7)
    exact = {"plain": np.tile(SIZES, (3, 1)), "moved": np.tile(forward(SIZES), (3, 1))}
    np.testing.assert_allclose(blend.predict(exact).posterior_predictive["y"] - SIZES, 0, atol=1e-9)


def test_new_rows_need_their_own_outcomes():
    blend = bmc.combine(members_with(np.log), transforms={"moved": "log"}, **QUICK)
    new = members_with(np.log, scored=np.log(NEW_SIZES)) | {"plain": normal(5.0, SIZES, scored=NEW_SIZES)}
    with pytest.raises(ValueError, match="`observed=`"):
        blend.score(new)
    logs = np.log(SIZES)
    exact = stats.lognorm(logs.std() * np.sqrt(81 / 80), scale=np.exp(logs.mean())).logpdf(NEW_SIZES)
    np.testing.assert_allclose(blend.score(new, observed=NEW_SIZES, weights=[0, 1]), exact, atol=0.03)
    np.testing.assert_allclose(blend.score(np.c_[exact, exact], rescale=False), exact)


def test_loo_results_on_another_scale_do_not_pass_in_silence():
    def results(name):
        members = {"plain": normal(5.0, SIZES), "moved": normal(0.5, np.log(SIZES), name=name)}
        return {key: az.loo(trace, pointwise=True) for key, trace in members.items()}

    for name, message in [("log_y", "reads like a transform"), ("z", "beats the next best")]:
        with pytest.raises(ValueError, match=message):
            bmc.combine(results(name))
    with pytest.warns(UserWarning, match="beats the next best"):
        bmc.combine(given := results("y"), **QUICK)
    with pytest.raises(ValueError, match="`observed=`"):
        bmc.combine(given, transforms={"moved": "log"})
    blend = bmc.combine(given, transforms={"moved": "log"}, observed=SIZES, **QUICK)
    np.testing.assert_allclose(blend.scores["log_density"][:, 1], given["moved"].elpd_i - np.log(SIZES))

    unaware = bmc.combine(given, check=False, **QUICK)
    with pytest.raises(ValueError, match="different scales"):
        unaware.predict(members_with(np.log))


@pytest.mark.parametrize(
    ("transforms", "message"),
    [
        ({"other": "log"}, "among the members"),
        ({"moved": "ln"}, "must be one of"),
        ({"moved": lambda y: np.log(y)}, "pair of a function"),
        ({"moved": (np.log, np.expm1)}, "does not undo"),
        ({"moved": "sqrt"}, "Pass `transforms={'moved': 'log'}`"),
        ({"moved": "logit"}, "not finite"),
    ],
)
def test_a_wrong_transform_is_named(transforms, message):
    with pytest.raises(ValueError, match=message):
        bmc.combine(members_with(np.log), transforms=transforms)


def test_a_lambda_works_but_cannot_be_saved(tmp_path):
    blend = bmc.combine(members_with(np.cbrt), transforms={"moved": (np.cbrt, lambda z: z**3)}, **QUICK)
    with pytest.raises(ValueError, match="lambda"):
        bmc.save(blend, tmp_path / "blend")


def normal_model(scale, values):
    with pm.Model() as model:
        pm.Normal("z", pm.Flat("mu"), scale, observed=values)
    return model


@pytest.mark.parametrize(
    ("transform", "forward", "scale"),
    [("log1p", np.log1p, 0.7), (None, np.float64, 3.5), ((np.negative, np.negative), np.negative, 3.5)],
)
def test_a_density_beside_counts_is_scored_by_its_mass_or_refused(transform, forward, scale):
    moved = forward(COUNTS * 1.0)
    members = {"poisson": poisson(COUNTS), "moved": normal(scale, moved, name="z", draws=1000)}
    options = {"transforms": {"moved": transform}, **QUICK}
    with pytest.raises(ValueError, match="'moved' has a density, which cannot be compared"):
        bmc.combine(members, **options)
    with pytest.raises(ValueError, match="does not reproduce"):
        bmc.combine(members, models={"moved": normal_model(2 * scale, moved)}, **options)

    models = {"moved": normal_model(scale, moved)}
    blend = bmc.combine(members, models=models, **options)
    exact, rising = left_out_normal(scale, moved), forward(1.0) > 0
    below = np.where(COUNTS > 0, exact.cdf(forward(COUNTS - 0.5)), not rising)
    mass = np.abs(exact.cdf(forward(COUNTS + 0.5)) - below)
    np.testing.assert_allclose(blend.scores["log_density"][:, 1], np.log(mass), atol=0.04)

    tree = blend.predict(members, weights=[0, 1], random_seed=0)
    draws = tree.posterior_predictive["y"]
    assert draws.dtype == np.int64 and draws.min() == 0 and (tree.observed_data["y"] == COUNTS).all()
    gaps = {"poisson": np.full((5, 2), [7, np.nan]), "moved": forward(np.full((5, 2), [np.nan, 3.2]))}
    assert (blend.predict(gaps).posterior_predictive["y"] == [7, 3]).all()
    assert (draws == 0).mean() == pytest.approx(mass[COUNTS == 0].mean(), abs=0.01)


def test_the_masses_of_all_new_counts_sum_to_one():
    logs, every = np.log1p(COUNTS), np.arange(3000)
    members = {"poisson": poisson(COUNTS, 30), "log": normal(0.7, logs, name="z", draws=30)}
    options = {"transforms": {"log": "log1p"}, "models": {"log": normal_model(0.7, logs)}}
    with pytest.warns(UserWarning, match="unreliable"):
        blend = bmc.combine(members, **options, **QUICK)
    new = {
        "poisson": poisson(COUNTS, 30, scored=every),
        "log": normal(0.7, logs, name="z", draws=30, scored=np.log1p(every)),
    }
    with pytest.raises(ValueError, match="`models=`"):
        blend.score(new, observed=every)
    scores = blend.score(new, observed=every, models={"log": normal_model(0.7, np.log1p(every))})
    assert np.isfinite(scores).all() and np.exp(scores).sum() == pytest.approx(1, abs=1e-9)


def test_counts_given_as_loo_results_are_refused_too():
    members = {"poisson": poisson(COUNTS), "log": normal(0.7, np.log1p(COUNTS))}
    results = {name: az.loo(trace, pointwise=True) for name, trace in members.items()}
    with pytest.raises(ValueError, match="has a density"):
        bmc.combine(results, transforms={"log": "log1p"}, observed=COUNTS)


@pytest.mark.parametrize("forward", [np.log1p, np.sqrt])
def test_an_unnamed_transform_is_refused_where_the_outcome_is_seen(forward):
    y = np.random.default_rng(2).poisson(6, 80)
    traces = {"poisson": poisson(y), "moved": normal(forward(y).std(), forward(y))}
    results = {name: az.loo(trace, pointwise=True) for name, trace in traces.items()}
    arrays = {name: result.elpd_i.to_numpy() for name, result in results.items()}
    for members, observed in [(results, y), (arrays, y), (traces | {"moved": arrays["moved"]}, None)]:
        with pytest.raises(ValueError, match="'moved' leads 'poisson' by about the Jacobian"):
            bmc.combine(members, observed=observed)


def test_a_far_better_member_is_not_taken_for_a_transformed_one():
    logs = np.random.default_rng(1).normal([1.5, 0.0], [0.5, 0.1], (300, 2))
    y = np.exp(logs.sum(axis=1))
    members = {
        "good": stats.lognorm.logpdf(y, 0.1, scale=np.exp(logs[:, 0])),
        "flat": stats.norm.logpdf(y, 5, 3),
    }
    with pytest.warns(UserWarning, match="beats the next best"):
        assert bmc.combine(members, observed=y, **QUICK).weights["good"] > 0.95


def test_a_hurdle_is_not_compared_with_a_density():
    y = np.maximum(SIZES - 6, 0)
    members = {"plain": normal(5.0, y), "censored": normal(5.0, y)}
    members["censored"]["posterior_predictive"] = members["censored"]["posterior_predictive"].dataset.clip(0)
    with pytest.raises(ValueError, match="'censored' gives a probability to exact values"):
        bmc.combine(members)
