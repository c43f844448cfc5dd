"""Whether the bagged posterior is right, and what it buys. Name studies to run only those."""

import argparse

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import xarray as xr

from benchmarks.bagging import models as bagging_models
from bmc_ppl import inference

OPTIONS = {"random_seed": 0, "progressbar": False, "cores": 1}
SAMPLE = ("chain", "draw")


def compare(name: str, model: pm.Model, truth: dict[str, np.ndarray]) -> list[dict]:
    """The range, over every element, of our variance over the true one."""
    rows = []
    for label, options in (("default", {}), ("5,000 draws", {"draws": 5000}), ("cycles=1", {"cycles": 1})):
        trace = inference.sample_bagged(model, compute_convergence_checks=False, **OPTIONS, **options)
        ratios = np.hstack([trace.posterior[key].var(SAMPLE) / value for key, value in truth.items()])
        rows.append(
            {"model": name, "run": label, "cycles": trace.posterior.attrs["cycles"]}
            | {"lowest": ratios.min(), "highest": ratios.max()}
            | {stat: float(trace.sample_stats[stat].mean()) for stat in ("refitted", "diverging")}
        )
    return rows


def exact() -> pd.DataFrame:
    """With known noise and a flat prior each resample's posterior is Gaussian."""
    X, y = (variable.get_value() for variable in bagging_models.linear().data_vars)
    rows = []
    counts = np.random.default_rng(1).multinomial(len(y), np.full(len(y), 1 / len(y)), size=100_000)
    for name, design, outcome in (("normal mean", np.ones((len(y), 1)), y / y.std()), ("linear", X, y)):
        with pm.Model() as model:
            pm.Normal("y", design @ pm.Flat("beta", shape=design.shape[1]), 1, observed=outcome)
        covariance = np.linalg.inv(np.tensordot(counts, design[:, :, None] * design[:, None], 1))
        means = np.einsum("bij,bj->bi", covariance, counts @ (design * outcome[:, None]))
        rows += compare(name, model, {"beta": np.diag(covariance.mean(0)) + means.var(0)})
    return pd.DataFrame(rows)


def refits(count: int = 1000) -> pd.DataFrame:
    """Each resample is fitted afresh by nutpie, on rows that are really repeated."""
    rows = []
    for build in (bagging_models.logistic, bagging_models.hierarchical, bagging_models.outlier):
        model = build()
        compiled = nutpie.compile_pymc_model(model)
        names = [variable.name for variable in model.free_RVs + model.deterministics]
        fits = [
            nutpie.sample(
                compiled.with_data(**data), draws=100, tune=200, chains=1, seed=seed, progress_bar=False
            ).posterior.to_dataset()[names]
            for seed, data in enumerate(bagging_models.resamples(model, count))
        ]
        rows += compare(build.__name__, model, dict(xr.concat(fits, "chain").var(SAMPLE)))
    return pd.DataFrame(rows)


def coverage(sets: int = 400, rows: int = 100) -> pd.DataFrame:
    """90% intervals of a slope. The data sets have separate parameters in one model, to compile once."""
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, sets, rows))
    with pm.Model() as model:
        intercept, slope = (pm.Normal(name, 0, 10, shape=(sets, 1)) for name in ("intercept", "slope"))
        sigma = pm.HalfNormal("sigma", 5, shape=(sets, 1))
        pm.Normal("y", intercept + slope * x, sigma, observed=pm.Data("outcome", x))
    table = []
    for name, spread in (("constant noise", 1), ("noise sd = |x|", abs(x))):
        pm.set_data({"outcome": x + spread * noise}, model)
        trace = inference.sample_bagged(
            model, dim=1, chains=1, draws=500, tune=300, compute_convergence_checks=False, **OPTIONS
        )
        row = {"data": name}
        for label, group in (("plain", "unbagged"), ("bagged", "posterior")):
            low, high = trace[group]["slope"].quantile([0.05, 0.95], SAMPLE)
            row |= {f"{label} coverage": float(((low < 1) & (high > 1)).mean())}
            row |= {f"{label} width": float((high - low).mean())}
        index = inference.mismatch_index(trace)["slope"].quantile([0.05, 0.5, 0.95]).to_numpy()
        table.append(row | dict(zip(("mismatch 5%", "50%", "95%"), index, strict=True)))
    return pd.DataFrame(table)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (exact, refits, coverage)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=list(studies))
    for chosen in parser.parse_args().studies or studies:
        print(studies[chosen]().round(3).to_string(index=False), end="\n\n", flush=True)
