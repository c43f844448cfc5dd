"""Leaving a row out, against fitting again without it."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import softmax

import bmc_ppl as bmc
from benchmarks.combination.members import log_densities
from bmc_ppl._combine import evaluation, pseudo_bma
from bmc_ppl._combine.model import Scored
from bmc_ppl._combine.stacking import left_out_stacking_weights, stacking_weights
from tests.combine.members import QUICK, TABLE, Y, left_out_normal, normal, poisson

# The midpoints of equal cells of the simplex of three members.
EDGE = (np.arange(120) + 1 / 3) / 120
GRID = np.array([(a, b, 1 - a - b) for a in EDGE for b in EDGE if a + b < 1])
GRID = np.r_[GRID, [cell for cell in GRID + np.array([1, 1, -2]) / 360 if cell[2] > 0]]


def awkward(rows, gaps=0.0, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(log_densities(rows, 3, seed), columns=["a", "b", "c"])
    return table.mask((rng.random((rows, 3)) < gaps) & (np.arange(3) != np.arange(rows)[:, None] % 3))


def scored(table, counts=None):
    scores = (
        table.rename_axis(index="row", columns="member").stack().to_xarray().to_dataset(name="log_density")
    )
    return Scored.of(scores if counts is None else scores.assign(row_weight=("row", counts)))


def exact_left_out(table, counts, removed, concentration=1.0):
    density, present = np.exp(table).fillna(0).to_numpy(), table.notna().to_numpy()
    pointwise = np.log(GRID @ density.T / (GRID @ present.T))
    log_posterior = pointwise @ counts + (concentration - 1) * np.log(GRID).sum(axis=1)
    return np.log((softmax(log_posterior[:, None] - removed * pointwise, axis=0) * np.exp(pointwise)).sum(0))


@pytest.mark.parametrize("kind", ["plain", "gaps", "counts", "fractions", "thinned"])
def test_the_combinations_score_is_the_exact_left_out_one(kind, monkeypatch):
    rng, table = np.random.default_rng(0), awkward(40, 0.3 * (kind == "gaps"))
    counts = {"counts": rng.integers(1, 4, 40), "fractions": rng.dirichlet(np.full(40, 2)) * 40}.get(
        kind, np.ones(40)
    )
    if kind == "thinned":
        monkeypatch.setattr(evaluation, "ROWS_WITH_EVERY_DRAW", 10)
    blend = bmc.combine(table, row_weights=counts, **QUICK)
    found = blend.evaluate(pointwise=True)["bmc"]
    exact = exact_left_out(table, counts, counts if kind == "fractions" else 1)
    in_sample = exact_left_out(table, counts, 0)
    assert counts @ found == pytest.approx(counts @ exact, abs=0.15 * counts @ (in_sample - exact))
    np.testing.assert_allclose(found, exact, atol=0.05)


def test_a_row_that_importance_sampling_cannot_leave_out_is_refitted():
    table, counts = awkward(30) - [0, 0, 6], np.ones(30)
    table.iloc[0], counts[0] = [-30, -30, 0], 20.5
    counts *= 30 / counts.sum()
    found = bmc.combine(table, row_weights=counts, **QUICK).evaluate(pointwise=True)["bmc"]
    assert found[0] == pytest.approx(exact_left_out(table, counts, counts)[0], abs=0.1)


@pytest.mark.parametrize(("rows", "gaps", "seed"), [(30, 0, 0), (150, 0, 1), (150, 0.3, 2)])
def test_stacking_without_each_row(rows, gaps, seed):
    given = scored(awkward(rows, gaps, seed), counts := np.random.default_rng(0).integers(1, 3, rows) * 1.0)

    def score(weights):
        return np.log((given.density * weights).sum(-1) / (given.present * weights).sum(-1))

    best = optimize.minimize(lambda x: -counts @ score(softmax(x)), np.zeros(3), tol=1e-9)
    assert counts @ score(stacking_weights(given)) == pytest.approx(-best.fun, abs=1e-4)
    exact = score(np.array([stacking_weights(given, counts - one) for one in np.eye(rows)]))
    optimism = -best.fun - counts @ exact
    assert counts @ score(left_out_stacking_weights(given)) == pytest.approx(
        counts @ exact, abs=0.1 * optimism
    )


@pytest.mark.parametrize("own_values", [2000, 0], ids=["bootstrapped", "mostly Normal"])
def test_pseudo_bma_plus_without_each_row(own_values, monkeypatch):
    monkeypatch.setattr(pseudo_bma, "OWN_VALUES", own_values)
    table = TABLE - TABLE.mean()
    rng, values = np.random.default_rng(1), table.to_numpy()
    shares = rng.standard_exponential((8000, 200))
    sums, mass = shares @ values, shares.sum(axis=1, keepdims=True)
    exact = [
        softmax(199 * (sums - s[:, None] * v) / (mass - s[:, None]), axis=1).mean(0)
        for s, v in zip(shares.T, values, strict=True)
    ]
    bootstrap = pseudo_bma.Bootstrap(scored(table), rng)
    found, exact, in_sample = (
        np.log((np.exp(values) * w).sum(1)).sum()
        for w in (bootstrap.left_out_weights(), exact, bootstrap.weights)
    )
    assert in_sample - exact > 2
    assert found == pytest.approx(exact, abs=0.1 * (in_sample - exact))


def test_weights_and_members_lines_are_arvizs():
    traces = {scale: normal(scale, draws=500) for scale in (1.3, 1.6, 2.2)}
    results = {name: az.loo(trace, pointwise=True) for name, trace in traces.items()}
    blend = bmc.combine(results, **QUICK)
    for ours, theirs, error in [("stacking", "stacking", 5e-3), ("pseudo_bma_plus", "BB-pseudo-BMA", 0.04)]:
        expected = az.compare(results, method=theirs, round_to="none")["weight"]
        np.testing.assert_allclose(blend.compare()[ours], expected[list(traces)], atol=error)
    table = blend.evaluate()
    assert list(table.index) == ["bmc", "stacking", "pseudo_bma_plus", "equal", *traces]
    np.testing.assert_allclose(table.iloc[4:, :2], [[r.elpd, r.se] for r in results.values()])
    np.testing.assert_allclose(table["elpd_diff"], table["elpd"] - table["elpd"].max(), atol=1e-9)
    pointwise = blend.evaluate(pointwise=True)
    differences = pointwise.sub(pointwise[table["elpd"].idxmax()], axis=0)
    np.testing.assert_allclose(table["dse"], np.sqrt(60) * differences.std(), atol=1e-9)
    assert az.loo(blend.trace).elpd == pytest.approx(table.loc["bmc", "elpd"], abs=0.05)


def test_whole_row_weights_are_repeated_rows():
    counts = np.random.default_rng(0).integers(4, size=200)
    weighted = bmc.combine(TABLE, row_weights=counts, **QUICK).evaluate()
    repeated = bmc.combine(TABLE.loc[TABLE.index.repeat(counts)], **QUICK).evaluate()
    np.testing.assert_allclose(weighted[["elpd", "se"]], repeated[["elpd", "se"]], atol=0.5)


def test_gaps_and_rows_of_weight_0_break_neither_the_table_nor_az_loo(tmp_path):
    table, counts = awkward(100, 0.5).fillna({"a": -1.0}), np.arange(100) % 4 > 0
    blend = bmc.combine(table.rename(columns={"a": "equal"}), row_weights=counts, **QUICK)
    found = blend.evaluate()
    assert found["elpd"].isna().tolist() == [False] * 5 + [True] * 2
    assert found["rows"].tolist()[4:] == table[counts].count().tolist() and "equal (member)" in found.index
    bmc.save(blend, tmp_path / "blend")
    assert "log_likelihood" not in az.from_netcdf(tmp_path / "blend").children
    result = az.loo(bmc.load(tmp_path / "blend").trace)
    assert result.n_data_points == 75 and result.elpd == pytest.approx(found.loc["bmc", "elpd"], abs=0.1)


def test_varying_weights_are_scored_out_of_sample():
    """Groups that mean nothing flatter the score in sample; a covariate that matters helps out of it."""
    rng = np.random.default_rng(0)
    covariates = pd.DataFrame({"x": rng.uniform(-1, 1, 200), "noise": rng.integers(40, size=200).astype(str)})
    table = TABLE[["a", "b"]] + np.outer(covariates["x"], [1, -1])
    blend = bmc.combine(table, varying=covariates, draws=300, tune=300, chains=2, cores=1, **QUICK)
    elpd = blend.evaluate()["elpd"]
    assert elpd["stacking"] + 10 < elpd["bmc"] < blend.score(table, varying=covariates, check=False).sum() - 1
    assert elpd["bmc"] == pytest.approx(az.loo(blend.trace, reff=1).elpd, abs=0.2)

    marks = {"a": np.zeros((30, 200)), "b": np.ones((30, 200))}
    shares = np.exp(blend.score(np.tile([-np.inf, 0.0], (200, 1)), varying=covariates))
    mixed = blend.predict(marks, varying=covariates, random_seed=0).posterior_predictive["y"]
    np.testing.assert_allclose(mixed.mean(("chain", "draw")), shares, atol=0.08)
    apart = blend.predict(marks, varying=covariates, member_per="row", random_seed=0).posterior_predictive[
        "y"
    ]
    np.testing.assert_allclose(apart.mean(("chain", "draw")), shares, atol=0.08)
    assert mixed.mean("row").std() > 1.5 * apart.mean("row").std()
    np.testing.assert_array_equal(blend.average(marks, varying=covariates, random_seed=0), mixed)
    assert blend.average({"a": 0, "b": 1}, random_seed=0).mean() == pytest.approx(shares.mean(), abs=0.07)


@pytest.fixture(scope="module")
def traces():
    return {"narrow": normal(1.2), "wide": normal(3.0)}


def fitting_rows(traces):
    results = {name: az.loo(trace, pointwise=True) for name, trace in traces.items()}
    table = pd.DataFrame({name: result.elpd_i for name, result in results.items()})
    order = np.random.default_rng(0).permutation(60)
    return {
        "traces": traces,
        "results": results,
        "table": table,
        "shuffled traces": {name: trace.isel(y_dim_0=order) for name, trace in traces.items()},
        "thinned traces": {name: trace.isel(draw=slice(None, None, 4)) for name, trace in traces.items()},
        "new fits": {"narrow": normal(1.2, seed=5), "wide": normal(3.0, seed=6)},
        "shuffled new fits": {"narrow": normal(1.2, Y[order], seed=5), "wide": normal(3.0, Y[order], seed=6)},
        "shuffled array": table.to_numpy(dtype=np.float32)[order],
        "rounded": table.round(2),
        "some": table[10:15],
        "among new rows": pd.concat([table, table - 0.123], ignore_index=True),
    }


def test_score_refuses_the_fitting_rows_however_they_come(traces):
    forms = fitting_rows(traces)
    for source in ("traces", "results"):
        blend = bmc.combine(forms[source], **QUICK)
        for name, members in forms.items():
            if (source, name) != ("results", "shuffled new fits"):  # LOO results show no outcomes.
                with pytest.raises(ValueError, match=r"evaluate\(\)"):
                    blend.score(members)


def test_score_takes_new_rows_that_repeat_old_scores(traces):
    rng = np.random.default_rng(1)
    blend = bmc.combine(traces, **QUICK)
    for _ in range(10):
        new = rng.standard_t(3, 60)
        assert len(blend.score({"narrow": normal(1.2, scored=new), "wide": normal(3.0, scored=new)})) == 60
    for values in (2, 6, 50):
        scores = -rng.exponential(size=(values, 2))
        blend = bmc.combine(scores[rng.integers(values, size=40)], check=False, **QUICK)
        for rows in [40] * 30 + [1, 5, 500]:
            assert np.isfinite(blend.score(scores[rng.integers(values, size=rows)])).all()


def test_loo_pit_is_the_left_out_mixtures(traces):
    blend = bmc.combine(traces, **QUICK)
    members = [left_out_normal(scale, Y) for scale in (1.2, 3.0)]
    grid = np.linspace(0.001, 0.999, 500)[:, None]
    pointwise = np.log(grid * members[0].pdf(Y) + (1 - grid) * members[1].pdf(Y))
    share = (softmax(pointwise.sum(axis=1, keepdims=True) - pointwise, axis=0) * grid).sum(axis=0)
    exact = share * members[0].cdf(Y) + (1 - share) * members[1].cdf(Y)
    np.testing.assert_allclose(blend.loo_pit(traces), exact, atol=0.05)

    folds = {name: m.rvs((20_000, 60), random_state=0) for name, m in zip(traces, members, strict=True)}
    with pytest.raises(ValueError, match="scored by PSIS-LOO, so give its trace"):
        blend.loo_pit(folds)
    with pytest.raises(ValueError, match="needs a posterior_predictive"):
        blend.loo_pit({name: trace.drop_nodes("posterior_predictive") for name, trace in traces.items()})
    blend = bmc.combine({name: m.logpdf(Y) for name, m in zip(traces, members, strict=True)}, **QUICK)
    np.testing.assert_allclose(blend.loo_pit(folds, observed=Y), exact, atol=0.015)


def test_the_loo_pit_of_counts_is_uniform():
    members = {"poisson": poisson(np.random.default_rng(0).poisson(0.7, 300), draws=200)}
    assert stats.kstest(bmc.combine(members, **QUICK).loo_pit(members), "uniform").pvalue > 0.05
