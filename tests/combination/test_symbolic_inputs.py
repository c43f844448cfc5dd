"""The converters with which every builder takes the user's own variables."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest

from bmc_ppl.models._core import dimension_names, is_random, like_inputs, plain, typical_values

X = np.arange(6.0).reshape(3, 2)
COORDS = {"row": range(3), "column": ["a", "b"]}


def test_typical_values_are_those_at_the_initial_point_even_in_a_nested_model():
    with pm.Model(coords=COORDS):
        x, scale = pm.Data("x", X), pm.HalfNormal("scale", initval=2.0)
        seen = pm.Normal("seen", observed=5.0)
        with pm.Model("inner"):
            labelled = pmd.Data("z", X, dims=("row", "column")) + pmd.Normal("shift", 1.0, dims="column")
            values = typical_values(x, x * scale + seen, labelled.T, scale, None)
            assert [is_random(value) for value in (x, 2 * x, x * scale, labelled, X)] == [0, 0, 1, 1, 0]
    for value, expected in zip(values, [X, 2 * X + 5, X.T + 1, 2.0], strict=False):
        np.testing.assert_allclose(value, expected)
    assert values[-1] is None


def test_labelled_variables_go_in_as_tensors_and_come_out_labelled():
    with pm.Model(coords=COORDS):
        x, z = pm.Data("x", X, dims=("row", "column")), pmd.Data("z", X.T, dims=("column", "row"))
        tensor = plain("z", z, order=("row", "absent", ...))
        np.testing.assert_array_equal(*typical_values(tensor, X))
        assert plain("x", x) is x
        assert dimension_names(x) == dimension_names(z)[::-1] == ("row", "column")
        assert dimension_names(2 * x) == dimension_names(X) == (None, None)
        assert like_inputs(x, ["row", "column"], X, x) is x
        assert like_inputs(x, ["row", "column"], X, z).dims == ("row", "column")


def test_a_random_variable_from_outside_the_model_is_refused():
    with pm.Model():
        foreign = pm.Normal("foreign")
    with pm.Model():
        for stray in (
            2 * pm.Gamma.dist(1, 0.1),
            foreign,
            pmd.Normal.dist(),
            pm.Censored.dist(pm.Normal.dist(), 0, 1),
        ):
            with pytest.raises(ValueError, match="`scale` depends on a random variable"):
                plain("scale", stray)
        plain("own", pm.logp(pm.Normal.dist(pm.ZeroSumNormal("mu", shape=2)), X) + pmd.Normal("b").values)
        plain("batch", pm.Minibatch(X, batch_size=2))
