import numpy as np
import pytest
from scipy.interpolate import BSpline

from bmc_ppl.models import Tiling
from bmc_ppl.models._bcmac import spread_rows
from bmc_ppl.models._bcmac.layout import Grid


def uniform(rows, inputs, seed=0):
    return np.random.default_rng(seed).random((rows, inputs))


def shared_layers(tiling, X):
    basis = tiling.basis(X)
    return (basis @ basis.T).toarray()


@pytest.mark.parametrize(("layers", "tiles"), [(5, 7), (3, 2), (1, 4), (8, [3, 5])])
def test_each_layer_has_the_stated_tiles(layers, tiles):
    tiling = Tiling.from_data(uniform(50_000, 2), layers, tiles)
    assert tiling.visited == layers * np.prod(np.broadcast_to(tiles, 2))


def test_rows_share_the_tiles_that_plain_arithmetic_gives():
    X = 3 + 10 * uniform(300, 2)
    unit = (X - X.min(0)) / np.ptp(X, axis=0) * (1 - 1e-12)
    offsets = np.array([[0, 0], [1, 2], [2, 4], [3, 1], [4, 3]]) / 5
    cells = np.floor(unit[:, None] * 6.2 + offsets)
    expected = (cells[:, None] == cells).all(axis=-1).sum(axis=-1)
    np.testing.assert_array_equal(shared_layers(Tiling.from_data(X, 5, 7), X), expected)


@pytest.mark.parametrize("degree", [1, 2])
def test_smooth_tiles_are_tensor_b_splines(degree):
    X = uniform(100, 2)
    tiling = Tiling(np.zeros(2), np.ones(2), (), (Grid(((0, 1),), ((3, 5),), degree),)).visit(X)[0]
    expected = 1
    for x, count in zip(X.T, (3, 5), strict=True):
        design = BSpline.design_matrix(x, np.arange(-degree, count + degree + 1) / count, degree).toarray()
        expected = expected * (design @ design.T)
    np.testing.assert_allclose(shared_layers(tiling, X), expected, atol=1e-10)


def test_levels_and_gaps_have_tiles_of_their_own():
    X = np.array([[0.0], [1.0], [1000.0], [np.nan], [1.0], [np.nan]])
    same = np.nan_to_num(X, nan=-1) == np.nan_to_num(X.T, nan=-1)
    np.testing.assert_array_equal(shared_layers(Tiling.from_data(X, categorical=[0]), X), same)
    np.testing.assert_array_equal(shared_layers(Tiling.from_data(X), X)[3], 5 * same[3])


def test_constant_and_empty_columns_change_nothing():
    X = uniform(200, 2)
    padded = np.c_[np.full(200, 7.0), X, np.full(200, np.nan)]
    tiling = Tiling.from_data(padded)
    np.testing.assert_array_equal(shared_layers(tiling, padded), shared_layers(Tiling.from_data(X), X))


def test_an_outlier_does_not_crowd_the_other_rows_into_one_tile():
    X = np.r_[uniform(500, 1), [[1e9]]]
    assert Tiling.from_data(X, tiles=20).span[0] < 2


def test_unvisited_tiles_use_spare_weights_that_no_training_row_touches():
    X = uniform(500, 2)
    tiling = Tiling.from_data(X)
    far = tiling.basis([[5.0, 0.5], [-1e300, 1e300], [np.nan, 0.5]])
    assert not (far @ tiling.basis(X).T).count_nonzero()
    np.testing.assert_array_equal(far.power(2).sum(axis=1), 5)


def test_visiting_more_rows_keeps_the_earlier_columns():
    X = uniform(100, 2)
    first = Tiling.from_data(X)
    second, _ = first.visit(X + 3)
    assert second.visited > first.visited
    np.testing.assert_array_equal(second.activations(X)[0], first.activations(X)[0])


@pytest.mark.parametrize(("inputs", "together"), [(3, 3), (5, 2), (60, 1)])
def test_many_inputs_are_tiled_in_subsets(inputs, together):
    tiling = Tiling.from_data(uniform(5000, inputs), tiles=7)
    subsets = tiling.grids[0].inputs
    assert {len(subset) for subset in subsets} == {together}
    assert set().union(*subsets) == set(range(inputs))
    assert tiling.visited <= 4000


def test_only_visited_tiles_are_stored_and_too_many_are_refused():
    assert Tiling.from_data(uniform(100, 3), tiles=10**6).visited == 500
    with pytest.raises(ValueError, match="limit of 8,192 tiles"):
        Tiling.from_data(uniform(2000, 3), tiles=10**6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"layers": 0}, "`layers`"),
        ({"tiles": 2.5}, "`tiles`"),
        ({"tiles": [3, 3, 3]}, "each of 2 inputs"),
        ({"categorical": [2]}, "`categorical`"),
        ({"X": [["a", "b"]]}, "must hold numbers"),
        ({"X": [[np.inf, 1.0]]}, "infinite"),
        ({"X": np.empty((0, 2))}, "no rows"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        Tiling.from_data(**{"X": uniform(10, 2), **arguments})


@pytest.mark.parametrize("rows", [100, 101, 150, 10_000])
def test_a_spread_of_rows_repeats_none(rows):
    assert (np.diff(spread_rows(rows, 100)) > 0).all()
