"""Each builder through `inference.sample` and its step, by effective draws of the worst-mixing quantity."""

from functools import partial

import numpy as np
import pymc as pm
from arviz_stats.base import array_stats
from scipy.special import ndtri
from threadpoolctl import threadpool_limits

from benchmarks.bagging import models as bagging_models
from benchmarks.combination.gates import gated_members
from benchmarks.combination.members import class_probabilities, log_densities
from benchmarks.features.estimators import table
from benchmarks.features.timing import QUIET, Job, nuts
from bmc_ppl import combine, inference, models
from bmc_ppl.inference._sample import find_sampler

OPTIONS = {"chains": 2, "cores": 2, **QUIET}
PEER = "pm.sample"
LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


def jobs():
    for rows in (300, 10_000):
        yield from combinations(rows)
    for rows in (300, 3000):
        X, y = table(rows)
        with pm.Model() as model:
            models.bcmac("f", X[:, 1:3], y, tiles=5)
        step = inference.KalmanStep(
            [model[f"f_{name}"] for name in ("weights", "scale", "sigma")], model=model
        )
        yield from doors(f"bcmac, {rows:,}", model, step)
    for rows in (100, 1000):
        with pm.Model() as model:
            models.network("f", *table(rows), hidden=6)
        judged = find_sampler(model).monitored
        yield from doors(f"network, {rows:,}", model, inference.NetworkStep(model=model), judged)
    for rows in (200, 5000):
        yield from bagging(rows)


def effective_draws(trace, judged=lambda posterior: posterior):
    variables = judged(getattr(trace, "trace", trace).posterior.to_dataset()).values()
    return min(np.min(array_stats.ess(v.values, chain_axis=0, draw_axis=1)) for v in variables)


def warmed(sample):
    """Leave compiling for the first time out of every sampler's time."""
    sample(draws=5, tune=5)
    return sample


def doors(name, model, step, judged=lambda posterior: posterior, **others):
    peers = {PEER: warmed(partial(nuts, model, **OPTIONS))}
    calls = {"inference.sample": partial(inference.sample, model, **OPTIONS), **others}
    if step is not None:
        calls[type(step).__name__] = partial(pm.sample, model=model, step=step, **OPTIONS)
    for door, call in calls.items():
        yield Job(f"{name}: {door}", warmed(call), peers, partial(effective_draws, judged=judged))


def combinations(rows):
    with pm.Model() as model:
        models.combination("w", scores := log_densities(rows, 7, seed=rows))
    step, blend = inference.SimplexStep(model=model), partial(combine, scores, **OPTIONS)
    yield from doors(f"combination, {rows:,} x 7", model, step, combine=blend)

    with pm.Model() as model:
        models.averaging("w", *class_probabilities(rows, 7, 3, seed=rows), over="grid")
    ours, peer = (warmed(partial(f, model=model, **OPTIONS)) for f in (inference.sample, pm.sample))
    yield Job(f"averaging, {rows:,} x 7: inference.sample", ours, {"pm.sample, for as many draws": peer})

    rng = np.random.default_rng(rows)
    quantiles = rng.normal(0, np.linspace(0.5, 1, 7), (rows, 7))[..., None] + ndtri(LEVELS)
    with pm.Model() as model:
        models.combination("w", quantiles, rng.normal(size=rows), levels=LEVELS)
    yield from doors(f"quantiles, {rows:,} x 7", model, inference.SimplexStep(model=model))

    scores, varying = gated_members(rows, 4, "linear", seed=rows)
    with pm.Model() as model:
        models.combination("w", scores, varying=varying)
    blend = partial(combine, scores, varying=varying, **OPTIONS)
    yield from doors(f"varying weights, {rows:,} x 4", model, None, combine=blend)


def bagging(rows):
    """Half of a bagged variance is between resamples, so each of the loop's is worth two effective draws."""
    model = bagging_models.logistic(rows)
    resamples, bagged = bagging_models.resamples(model, 6), inference.bagged(model)

    @threadpool_limits.wrap(1)
    def loop(**options):
        copy = model.copy()
        for data in resamples[: 1 if options else None]:
            pm.set_data(data, copy)
            pm.sample(model=copy, quiet=True, **{"draws": 100, "tune": 200, **OPTIONS, **options})

    def with_step(**options):
        with bagged:
            return pm.sample(step=inference.BootstrapStep(), **OPTIONS, **options)

    def work(trace):
        return 2 * len(resamples) if trace is None else effective_draws(trace, lambda p: p[["beta"]])

    peers = {"A loop of short pm.sample runs": warmed(loop)}
    for door, call in {
        "sample_bagged": partial(inference.sample_bagged, model, **OPTIONS),
        "BootstrapStep": with_step,
    }.items():
        yield Job(f"bagging, {rows:,}: {door}", warmed(call), peers, work)
