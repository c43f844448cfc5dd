"""What users do with a fit: summaries, plots, files, and `combine` on traces."""

import tempfile
from functools import partial
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import skops.io
from scipy import stats

import bmc_ppl as bmc
from benchmarks.features.estimators import table
from benchmarks.features.timing import QUIET, Job, nuts


def jobs():
    for rows in (100, 2000):
        X, y = table(rows)
        fit = bmc.BMCRegressor(sample_kwargs=QUIET).fit(X, y)
        for part in (summaries, plots, files, blends):
            for job in part(fit, X, y):
                yield Job(f"{job.name}, {rows:,} rows", job.ours, job.peers)


def summaries(fit, X, y):
    def summary():
        return az.summary(fit.predict_draws(X).to_dataset(), kind="stats")

    def quantiles(levels=(0.05, 0.95)):
        draws = fit.predict_draws(X).to_numpy()
        return np.quantile(np.random.default_rng(0).normal(draws), levels, axis=(0, 1))

    yield Job("predict_summary", partial(fit.predict_summary, X), {"az.summary of predict_draws": summary})
    yield Job("predict_interval", partial(fit.predict_interval, X), {"Quantiles of noisy draws": quantiles})
    levels = np.arange(1, 20) / 20
    peers = {"Quantiles of noisy draws": partial(quantiles, levels)}
    yield Job("predict_quantiles", partial(fit.predict_quantiles, X, levels), peers)


def plots(fit, X, y):
    def band():
        mean, (low, high) = fit.predict(X), fit.predict_interval(X).T
        order, axes = mean.argsort(), plt.subplots()[1]
        axes.fill_between(mean[order], low[order], high[order])
        axes.scatter(mean, y)

    def calibration():
        probs = np.linspace(0.1, 0.95, 10)
        low, high = np.transpose([fit.predict_interval(X, prob) for prob in probs])
        plt.subplots()[1].scatter(probs, ((low < y[:, None]) & (y[:, None] < high)).mean(axis=0))

    forest = partial(az.plot_forest, fit.trace_, var_names="weights", combined=True)
    yield Job("plot_weights", partial(bmc.plot_weights, fit), {"az.plot_forest, which it calls": forest})
    peers = {"az.plot_convergence_dist": partial(az.plot_convergence_dist, fit.trace_)}
    yield Job("plot_diagnostics", partial(bmc.plot_diagnostics, fit), peers)
    yield Job("plot_prediction_band", partial(bmc.plot_prediction_band, fit, X, y), {"Matplotlib": band})
    yield Job("plot_calibration", partial(bmc.plot_calibration, fit, X, y), {"Matplotlib": calibration})


def files(fit, X, y):
    members = [fit.members_, fit.conditionals_]
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs, trace = (Path(folder, name) for name in ("fit.nc", "members.skops", "trace.nc"))

        def save():
            skops.io.dump(members, theirs)
            fit.trace_.to_netcdf(trace)

        yield Job("save", partial(bmc.save, fit, ours), {"skops and to_netcdf": save})
        trusted = skops.io.get_untrusted_types(file=theirs)
        peers = {
            "skops and from_netcdf": lambda: (skops.io.load(theirs, trusted), az.from_netcdf(trace).load())
        }
        yield Job("load", partial(bmc.load, ours), peers)


def blends(fit, X, y):
    rng, traces = np.random.default_rng(0), {}
    for member in range(3):
        mu = rng.normal(y.mean() + 0.05 * member, y.std() / len(y) ** 0.5, (4, 1000, 1))
        groups = {"posterior": {"mu": mu}, "log_likelihood": {"y": stats.norm.logpdf(y, mu, y.std())}}
        traces[member] = az.from_dict(groups)

    def compare_and_sample():
        scores = np.column_stack([az.loo(trace, pointwise=True).elpd_i for trace in traces.values()])
        with pm.Model() as model:
            pm.Potential("fit", pm.math.log(np.exp(scores) @ pm.Dirichlet("w", np.ones(3))).sum())
            return nuts(model, chains=4, **QUIET)

    peers = {
        "az.loo and pm.sample": compare_and_sample,
        "az.compare, which gives no posterior": partial(az.compare, traces),
    }
    yield Job("combine, three traces", partial(bmc.combine, traces, **QUIET), peers)
