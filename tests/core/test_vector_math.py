import numpy as np

from bmc_ppl.inference._core.vector_math import exp, log


def test_they_match_numpy_over_the_whole_range():
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(-707, 707, 2000), rng.normal(0, 1e-3, 200), 0.0]
    np.testing.assert_allclose([exp(value) for value in x], np.exp(x), rtol=1e-15)
    np.testing.assert_allclose([log(value) for value in np.exp(x)], np.log(np.exp(x)), rtol=1e-15)
    assert np.isnan([log(np.nan), log(np.inf)]).all() and exp(-np.inf) < 1e-307
