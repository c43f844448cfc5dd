import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bmc_ppl.inference._bagging.schemes import SCHEMES, Resampling
from tests.monte_carlo import assert_mean, assert_same_moments


def many(resampling, rows, count=4000, weights=1.0):
    rng = np.random.default_rng(0)
    return np.array([resampling.draw(rng, np.ones(rows) * weights) for _ in range(count)])


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(SCHEMES)), st.integers(2, 60), st.none() | st.integers(1, 200), st.data())
def test_counts_are_not_negative_and_sum_to_the_size(scheme, rows, size, data):
    block = data.draw(st.none() | st.integers(1, rows - 1))
    counts = Resampling(scheme, size, block=block).draw(np.random.default_rng(rows), np.ones(rows))
    assert counts.shape == (rows,)
    assert counts.min() >= 0
    assert counts.sum() == pytest.approx(size or rows)
    assert scheme != "bootstrap" or (counts == counts.round()).all()


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("size", [None, 20, 200])
def test_a_count_has_the_same_mean_and_variance_under_every_scheme(scheme, size):
    resampling = Resampling(scheme, size)
    counts = many(resampling, 50)
    assert counts.mean() == pytest.approx(resampling.expected_count(np.ones(50)))
    assert counts.var() == pytest.approx(resampling.expected_count(np.ones(50)), rel=0.08)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_blocks_tie_neighbours_together_and_favour_no_row(scheme):
    counts = many(Resampling(scheme, block=5), 202)
    np.testing.assert_allclose(counts.mean(0), 1, atol=0.08)
    lagged = [((counts - 1) * (np.roll(counts, lag, 1) - 1)).mean() for lag in range(7)]
    np.testing.assert_allclose(lagged, [1, 0.8, 0.6, 0.4, 0.2, 0, 0], atol=0.07)


@pytest.mark.parametrize(
    "labels",
    [[7, -1, 7, 3], ["b", "a", "b", "c"], [1, "1", 1, 2.5], pd.Categorical(list("bacb"))[[0, 1, 3, 2]]],
)
def test_groups_of_any_label_type_share_one_count(labels):
    counts = many(Resampling(groups=labels), 4, 50)
    np.testing.assert_array_equal(counts, many(Resampling(), 3, 50)[:, [0, 1, 0, 2]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scheme": "wild"}, "scheme"),
        ({"size": 0.5}, "size"),
        ({"block": 0}, "block"),
        ({"block": 4}, "shorter"),
        ({"groups": [1, 2, 3]}, "3 labels"),
        ({"groups": [1, None, 2, 2]}, "missing label at row 1"),
        ({"groups": [1, 1, 1, 1]}, "nothing to resample"),
        ({"groups": [1, 1, 2, 2], "block": 2}, "not both"),
    ],
)
def test_a_scheme_that_cannot_work_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Resampling(**options).check(np.ones(4))


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(
    "options", [{}, {"size": 5}, {"block": 3}, {"groups": np.array([0, 1, 2, 2, 3])}], ids=str
)
def test_a_whole_weight_is_resampled_as_that_many_rows(scheme, options):
    weights = np.array([3, 0, 1, 4, 2])
    copies = np.repeat(np.arange(5), weights)
    weighted = many(Resampling(scheme, **options), 5, 2000, weights) * weights
    if "groups" in options:
        options = {"groups": options["groups"][copies]}
    repeated = many(Resampling(scheme, **options), 10, 2000) @ np.eye(5)[copies]
    assert_same_moments(weighted[None], repeated[None])


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("block", [None, 2])
def test_any_weights_keep_their_total_and_their_means(scheme, block):
    weights = np.array([0.3, 2.4, 0.0, 1.0, 1.7])
    drawn = many(Resampling(scheme, block=block), 5, 2000, weights) * weights
    np.testing.assert_allclose(drawn.sum(axis=1), weights.sum())
    assert_mean(drawn[None, :, weights > 0], weights[weights > 0])


def test_huge_weights_cost_nothing_or_are_refused():
    np.testing.assert_allclose(many(Resampling(), 3, 5, 1e12), 1, atol=1e-5)
    with pytest.raises(ValueError, match="limit"):
        Resampling(block=2).check(np.full(3, 1e12))
