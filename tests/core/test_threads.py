"""Chains that run side by side must not each start all of BLAS's threads."""

import numpy as np
import pymc as pm
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from bmc_ppl import inference, models
from bmc_ppl.inference._bagging import nuts_chain
from bmc_ppl.inference._bcmac import step as kalman_step
from bmc_ppl.inference._combination import surrogate
from bmc_ppl.inference._core import one_blas_thread
from bmc_ppl.inference._network import chain as network_chain

X = np.linspace(0, 1, 20)


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


class ReachedError(Exception):
    pass


def threads_on_reaching(owner, name, call, monkeypatch):
    def stop(*_, **__):
        raise ReachedError(blas_threads())

    monkeypatch.setattr(owner, name, stop)
    with threadpool_limits(4):
        with pytest.raises(ReachedError) as reached:
            call()
        assert blas_threads() == {4}
    return reached.value.args[0]


@pytest.mark.parametrize(
    ("build", "step", "owner", "name"),
    [
        (lambda: models.combination("f", -np.c_[X, X**2]), inference.SimplexStep, surrogate, "_find_centre"),
        (
            lambda: models.network("f", X, X, sigma=1.0),
            inference.NetworkStep,
            network_chain.Chain,
            "advance",
        ),
        (
            lambda: models.bcmac("f", X, X, scale=1.0, sigma=1.0),
            inference.KalmanStep,
            kalman_step.KalmanStep,
            "_posterior",
        ),
    ],
    ids=["simplex", "network", "kalman"],
)
def test_a_step_works_on_one_thread(build, step, owner, name, monkeypatch):
    with pm.Model() as model:
        build()
        method, point = step(model.free_RVs), model.initial_point()
    assert threads_on_reaching(owner, name, lambda: method.step(point), monkeypatch) == {1}


def test_bagged_chains_get_one_thread_and_those_of_pm_sample_a_share(monkeypatch):
    with pm.Model():
        pm.Normal("y", pm.Normal("mu"), observed=X)
        assert threads_on_reaching(
            nuts_chain, "advance", lambda: inference.sample_bagged(cores=1), monkeypatch
        ) == {1}
        assert threads_on_reaching(pm, "sample", lambda: inference.sample(cores=2), monkeypatch) == {2}


def test_threads_that_end_in_any_order_restore_the_limit():
    with threadpool_limits(4):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {4}
