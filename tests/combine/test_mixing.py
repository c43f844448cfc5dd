"""`predict` and `average`."""

import numpy as np
import pytest
import xarray as xr

import bmc_ppl as bmc
from tests.combine.members import QUICK, TABLE, Y, normal
from tests.monte_carlo import assert_mean


@pytest.fixture(scope="module")
def blend():
    return bmc.combine(TABLE[:20], **QUICK)


def marks(rows=4):
    return {name: np.full((5, rows), float(mark)) for mark, name in enumerate("abc")}


@pytest.mark.parametrize("member_per", ["draw", "row"])
def test_each_row_has_the_same_distribution_either_way(blend, member_per):
    members = marks()
    members["a"][:, 2:], members["b"][:, 3] = np.nan, np.nan
    draws = blend.predict(members, member_per=member_per, random_seed=0).posterior_predictive["y"]
    _, b, c = blend.trace.posterior["weights"].values.reshape(-1, 3).T
    assert_mean(1.0 * (draws[..., 0] == 1), b.mean())
    assert_mean(1.0 * (draws[..., 2] == 1), np.mean(b / (b + c)))
    assert (draws[..., 3] == 2).all() and (draws[..., 2] > 0).all()
    # A row leaves its draw's member only where that member is absent.
    kept = (draws[..., 0] == draws[..., 1]) & ((draws[..., 0] == draws[..., 2]) | (draws[..., 0] == 0))
    assert kept.all() == (member_per == "draw")


def test_paths_stay_whole(blend):
    rng = np.random.default_rng(0)
    paths = {name: rng.standard_normal((50, 30)).cumsum(axis=1) for name in "abc"}
    draws = blend.predict(paths, random_seed=0).posterior_predictive["y"].values.reshape(-1, 30)
    assert set(map(tuple, draws)) <= set(map(tuple, np.concatenate(list(paths.values()))))


def test_nan_never_reaches_the_draws(blend):
    members = marks()
    members["a"][2, 1] = np.nan
    with pytest.raises(ValueError, match="'a' is NaN in only some draws of row 1"):
        blend.predict(members)
    with pytest.raises(ValueError, match="Every member is NaN at row 0"):
        blend.predict({name: draws * np.nan for name, draws in members.items()})


def test_an_average_has_the_mixtures_mean_and_variance(blend):
    rng = np.random.default_rng(0)
    a = xr.DataArray(rng.normal(3, 1, (2, 3000)), dims=("chain", "draw"), name="effect")
    effect = blend.average({"c": 0, "a": a, "b": (b := rng.normal(-1, 2, 5000))}, random_seed=0)
    assert effect.dims == ("chain", "draw") and effect.name == "effect"
    assert_mean(effect, blend.weights @ [a.mean(), b.mean(), 0])
    assert_mean(effect**2, blend.weights @ [(a**2).mean(), (b**2).mean(), 0])
    with pytest.raises(ValueError, match=r"looks like \(chains, draws\)"):
        blend.average({"a": a.values, "b": a.values, "c": a.values})
    with pytest.raises(ValueError, match="The members are"):
        blend.average({"a": a})


def test_an_average_matches_elements_by_label(blend):
    slopes = xr.DataArray(
        np.tile([1.0, 2.0], (2, 9, 1)), {"term": ["age", "dose"]}, ("chain", "draw", "term")
    )
    stacked = slopes.stack(sample=("chain", "draw"))
    averaged = blend.average({"a": slopes, "b": slopes[..., ::-1], "c": stacked})
    assert (averaged.sel(term="dose") == 2).all() and (averaged.sel(term="age") == 1).all()


def test_the_group_is_never_guessed(blend):
    old = normal(1.0, draws=20)
    new = xr.DataTree.from_dict({"predictions": old["posterior_predictive"].to_dataset()})
    both = xr.DataTree.from_dict({**old.to_dict(), "predictions": new["predictions"].to_dataset()})
    with pytest.raises(ValueError, match="set `group`"):
        blend.predict(dict.fromkeys("abc", both))
    with pytest.raises(ValueError, match="may be for other rows"):
        blend.predict({"a": old, "b": new, "c": new})
    groups = {"a": "posterior_predictive", "c": "predictions"}
    assert blend.predict({"a": old, "b": new, "c": both}, group=groups).predictions["y"].shape == (
        4,
        1000,
        60,
    )


def test_observed_values_follow_the_mixtures_rows(blend):
    rows = [f"row {number}" for number in range(60)]
    first = normal(1.0, Y, rows, draws=20)["posterior_predictive"]["y"]
    other = normal(1.0, Y[::-1], rows[::-1], draws=20, dim="unit")
    tree = blend.predict({"a": first, "b": other, "c": other})
    np.testing.assert_array_equal(tree.observed_data["y"], Y)
    assert tree.observed_data["y"].dims == tree.posterior_predictive["y"].dims[2:]
