"""Simulated members whose worth depends on covariates."""

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import stats

from bmc_ppl.models import Varying

EFFECTS = {"linear": ["x", "z"], "smooth": ["z"], "group": ["site"], "all": ["x", "z", "site"]}


def gated_members(rows, members, effects="all", groups=20, strength=1.0, seed=0):
    """(rows, members) log densities and their `Varying`. A row's outcome comes from one member, whose odds
    follow a slope in x, a curve in z and the row's site."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.standard_normal(rows), "z": rng.uniform(-1, 1, rows)})
    site = rng.integers(groups, size=rows)
    table["site"] = site.astype(str)
    shifts = {
        "x": table[["x"]].to_numpy() * 0.7 * rng.standard_normal(members),
        "z": np.sin(2 * table[["z"]].to_numpy() + rng.uniform(0, 2 * np.pi, members)),
        "site": 0.5 * rng.standard_normal((groups, members))[site],
    }
    logits = 0.5 * rng.standard_normal(members) + strength * sum(shifts[name] for name in EFFECTS[effects])
    owner = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    means = 1.5 * rng.standard_normal((rows, members))
    y = rng.normal(means[np.arange(rows), owner])
    smooth = {"z": "smooth"} if effects in ("smooth", "all") else None
    return stats.norm.logpdf(y[:, None], means), Varying(table[EFFECTS[effects]], smooth)


def worst_ess(posterior):
    """The least bulk effective sample size of any element of any variable."""
    sizes = (array_stats.ess(x.to_numpy(), chain_axis=0, draw_axis=1) for x in posterior.data_vars.values())
    return min(np.min(size) for size in sizes)
