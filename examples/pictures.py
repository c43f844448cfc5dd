"""Draw the pictures of the README and of docs/plots.md, into docs/images. All the data is simulated.

python examples/pictures.py
"""

from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import bmc_ppl as bmc

IMAGES = Path(__file__).parent.parent / "docs" / "images"
QUIET = {"random_seed": 0, "progressbar": False}


def why_a_posterior(rng, samples=10, truth=0.6):
    """Stacking's weight and the posterior, on repeated data sets from a known mixture of two models."""
    a, b = stats.norm(0, 1), stats.norm(0.6, 1)
    figure, panels = plt.subplots(1, 2, figsize=(9.5, 4.5), sharex=True, sharey=True, layout="constrained")
    titles = {
        25: "25 rows: the point weight could be anything,\nand the posterior says so",
        2500: "2,500 rows: the weight is known,\nand the posterior says that too",
    }
    for panel, (rows, title) in zip(panels, titles.items(), strict=True):
        for sample in range(1, samples + 1):
            y = np.where(rng.random(rows) < truth, a.rvs(rows, rng), b.rvs(rows, rng))
            blend = bmc.combine({"A": a.logpdf(y), "B": b.logpdf(y)}, draws=4000, **QUIET)
            draws = blend.trace.posterior["weights"].sel(member="A").to_numpy().ravel()
            grid, density, _ = az.kde(draws)
            posterior = panel.fill_between(grid, sample, sample + 0.85 * density / density.max(), color="C0")
            posterior.set(alpha=0.55, linewidth=0)
            point = panel.scatter(blend.compare().loc["A", "stacking"], sample, color="C1", s=55, zorder=3)
        line = panel.axvline(truth, color="0.15", linestyle="--", linewidth=1.2)
        panel.set(xlabel="weight of model A, against model B", xlim=(-0.03, 1.03), yticks=[])
        panel.set_title(title, size=12)
    panels[0].set_ylabel(f"{samples} data sets from one source")
    labels = ["stacking's point weight", "posterior from bmc.combine", "true weight"]
    figure.legend([point, posterior, line], labels, loc="outside lower center", ncols=3)
    return figure


def combination_plots(rng, rows=400):
    age = rng.uniform(20, 80, rows)
    y = rng.normal(np.where(rng.random(rows) < (age - 20) / 60, 1.0, -1.0))
    means = {"linear": -1.0, "spline": 1.0, "trees": 2.0, "intercept only": -2.5}
    scores = {name: stats.norm.logpdf(y, mean) for name, mean in means.items()}
    blend = bmc.combine(scores, **QUIET)
    yield "plot_weights", bmc.plot_weights(blend)
    yield "plot_diagnostics", bmc.plot_diagnostics(blend)
    blend = bmc.combine(scores, varying={"age": age}, **QUIET)
    yield "plot_varying_weights", bmc.plot_varying_weights(blend, "age", top=3)


def regressor_plots(rng, rows=500):
    X = pd.DataFrame({"dose": rng.uniform(0, 6, rows)})
    y = (np.sin(X["dose"]) + rng.normal(0, 0.25, rows)).rename("response")
    fit = bmc.BCMACRegressor(random_state=0).fit(X[:300], y[:300])
    yield "plot_prediction_band", bmc.plot_prediction_band(fit, X[300:], y[300:])
    yield "plot_calibration", bmc.plot_calibration(fit, X[300:], y[300:])


def forecast_plots(rng, weeks=40):
    """One team is right for the first half of the season, and another for the second."""
    dates, levels = (
        pd.date_range("2024-10-05", periods=weeks, freq="7D"),
        [0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975],
    )
    wave, late = 1 + 4 * np.exp(-(((np.arange(weeks) - 18) / 7) ** 2)), np.arange(weeks) >= weeks / 2
    biases = {"team A": 0.3 * late, "team B": 0.3 * ~late, "team C": np.full(weeks, -0.3)}
    sizes = {"north": 200, "south": 60}
    forecasts = pd.DataFrame(
        [
            (
                team,
                place,
                dates[week],
                level,
                size * wave[week] * np.exp(stats.norm.ppf(level, bias[week], 0.12)),
            )
            for team, bias in biases.items()
            for place, size in sizes.items()
            for week in range(weeks)
            for level in levels
        ],
        columns=["model_id", "region", "week", "output_type_id", "admissions"],
    )
    observed = pd.concat(
        pd.DataFrame(
            {"region": place, "week": dates, "observed": size * wave * rng.lognormal(0, 0.12, weeks)}
        )
        for place, size in sizes.items()
    )
    pool = bmc.combine_forecasts(forecasts, observed, time="week", origin="week", value="admissions", **QUIET)
    yield "plot_weights_over_time", bmc.plot_weights_over_time(pool)
    yield "plot_forecasts", bmc.plot_forecasts(pool)


if __name__ == "__main__":
    az.style.use("arviz-variat")
    plt.rcParams["font.size"] = 10
    IMAGES.mkdir(exist_ok=True)
    why_a_posterior(np.random.default_rng(0)).savefig(IMAGES / "weights.png", dpi=100)
    for plots in (combination_plots, regressor_plots, forecast_plots):
        for name, figure in plots(np.random.default_rng(0)):
            figure.savefig(IMAGES / f"{name}.png", dpi=70)
