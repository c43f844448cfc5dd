"""Groups of rows, and several observed variables."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import bmc_ppl as bmc
from tests.combine.members import QUICK, ROWS, TABLE, Y, normal

GROUPS = np.random.default_rng(0).permutation(np.repeat([f"site {number}" for number in range(20)], 3))
Z = np.random.default_rng(1).standard_normal(60)


def exact_by_group(scale):
    def left_out(inside):
        covariance = scale**2 * (np.eye(3) + 1 / 57)
        return stats.multivariate_normal(np.full(3, Z[~inside].mean()), covariance).logpdf(Z[inside])

    return pd.Series({group: left_out(group == GROUPS) for group in pd.unique(GROUPS)})


def test_whole_groups_are_left_out():
    traces = {"narrow": normal(1.0, Z, draws=1000), "wide": normal(1.3, Z, draws=1000)}
    blend, exact = bmc.combine(traces, groups=GROUPS, **QUICK), exact_by_group(1.0)
    pd.testing.assert_series_equal(
        blend.scores["log_density"][:, 0].to_series(), exact, atol=0.04, check_names=False
    )
    assert list(blend.evaluate(pointwise=True).index) == list(exact.index) and "20 groups" in repr(blend)
    assert stats.kstest(blend.loo_pit(traces), "uniform").pvalue > 0.05
    with pytest.raises(ValueError, match="evaluate"):
        blend.score(traces, groups=GROUPS)

    mixed = bmc.combine(traces | {"narrow": exact.sort_index()}, groups=GROUPS, **QUICK)
    np.testing.assert_array_equal(mixed.scores["log_density"][:, 0], exact)
    with pytest.raises(ValueError, match="indexed by group"):
        bmc.combine(traces | {"narrow": exact.to_numpy()}, groups=GROUPS)
    with pytest.raises(ValueError, match="left out one row at a time"):
        bmc.combine(traces | {"narrow": az.loo(traces["narrow"], pointwise=True)}, groups=GROUPS)


def test_a_member_with_an_effect_for_each_group_needs_folds():
    rng, codes = np.random.default_rng(0), pd.factorize(GROUPS)[0]
    y = Z + 3 * rng.standard_normal(20)[codes]
    effects = rng.normal(np.bincount(codes, y) / (3 + 1 / 9), (3 + 1 / 9) ** -0.5, (2, 500, 20))
    own = az.from_dict(
        {"posterior": {"u": effects}, "log_likelihood": {"y": stats.norm.logpdf(y, effects[..., codes])}}
    )
    with pytest.raises(ValueError, match=r"PSIS cannot leave out.*'own'.*K-fold"):
        bmc.combine({"pooled": normal(3.0, y), "own": own}, groups=GROUPS)


def test_fold_scores_are_summed_and_new_groups_take_one_member():
    groups, table = np.arange(200) // 4, TABLE.copy()
    table.iloc[5, 0] = np.nan
    blend = bmc.combine(table, groups=groups, row_weights=groups % 3, **QUICK)
    np.testing.assert_allclose(blend.scores["log_density"], table.groupby(groups).sum(skipna=False))
    np.testing.assert_array_equal(blend.scores["row_weight"], np.arange(50) % 3)
    new = TABLE[:8] * 1.5
    np.testing.assert_allclose(
        blend.score(new, groups=groups[:8]), blend.score(new.groupby(groups[:8]).sum())
    )
    with pytest.raises(ValueError, match="`row_weights` changes within"):
        bmc.combine(table, groups=groups, row_weights=np.arange(200))
    with pytest.raises(ValueError, match="`groups` has 199 rows"):
        bmc.combine(table, groups=groups[1:])


def two_outcomes(scale, rows):
    first, second = normal(scale, Y, rows), normal(scale, Z, rows, name="z", seed=1)
    second["posterior"] = second["posterior"].to_dataset().rename(mu="nu")
    return xr.DataTree.from_dict(
        {group: xr.merge([first[group].dataset, second[group].dataset]) for group in first}
    )


@pytest.mark.parametrize("rows", [ROWS, None], ids=["one named dimension", "rows of their own"])
def test_several_observed_variables(rows):
    traces = {"narrow": two_outcomes(1.4, rows), "wide": two_outcomes(2.0, rows)}
    with pytest.raises(ValueError, match="to a list"):
        bmc.combine(traces)
    blend = bmc.combine(traces, var_name=["y", "z"], **QUICK)
    apart = [az.loo(traces["wide"], var_name=name, pointwise=True).elpd_i for name in "yz"]
    expected = apart[0] + apart[1] if rows else np.concatenate(apart)
    np.testing.assert_allclose(blend.scores["log_density"][:, 1], expected, atol=0.02)
    assert blend.loo_pit(traces)["z"].shape == (60,)
    if rows:
        mixed = bmc.combine(traces | {"wide": expected[::-1]}, var_name=["y", "z"], **QUICK)
        np.testing.assert_array_equal(mixed.scores["log_density"][:, 1], expected)

    for mark, trace in enumerate(traces.values()):
        trace["posterior_predictive"] = xr.full_like(trace["posterior_predictive"].dataset, mark)
    draws = blend.predict(traces, random_seed=0).posterior_predictive
    assert 0 < draws["y"].mean() < 1
    np.testing.assert_array_equal(draws["y"], draws["z"])
