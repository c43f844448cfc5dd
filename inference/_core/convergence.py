"""Warn when chains cannot be trusted."""

import contextlib
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

MAX_RHAT = 1.01
MIN_ESS_PER_CHAIN = 100
# A warning points at the user's call, past our modules and the decorators that contextlib makes.
OUR_FRAMES = (f"{Path(__file__).parents[2]}{os.sep}", contextlib.__file__.removesuffix(".py"))


class ConvergenceWarning(UserWarning):
    """R-hat or the effective sample size is poor."""


def warn_if_unconverged(monitored: xr.Dataset, trace: xr.DataTree | None = None) -> None:
    """Apply the thresholds of Vehtari et al. (2021) to every element that varies."""
    warn_of_faults(convergence_faults(monitored), trace)


def warn_of_faults(faults: list[str], trace: xr.DataTree | None) -> None:
    """Warn of `convergence_faults`, and of divergences in the sample stats of ``trace``."""
    stats: Any = trace["sample_stats"] if trace is not None and "sample_stats" in trace.children else {}
    if "diverging" in stats and (divergences := int(stats["diverging"].sum())):
        warnings.warn(
            f"{divergences} draws diverged. Raise `target_accept` or reparameterise the model.",
            ConvergenceWarning,
            skip_file_prefixes=OUR_FRAMES,
        )
    if faults:
        warnings.warn(
            f"The chains may not have converged: {'; '.join(faults)}. Aim for R-hat up to {MAX_RHAT} and "
            f"{MIN_ESS_PER_CHAIN} effective draws a chain: raise `draws` and `tune`.",
            ConvergenceWarning,
            skip_file_prefixes=OUR_FRAMES,
        )


def convergence_faults(monitored: xr.Dataset) -> list[str]:
    """A phrase for each variable's effective sample size or R-hat that misses its threshold."""
    faults = []
    for name, variable in monitored.data_vars.items():
        chains, draws = variable.sizes["chain"], variable.sizes["draw"]
        values = variable.transpose(..., "chain", "draw").to_numpy().reshape(-1, chains, draws)
        values = values[np.ptp(values, axis=(1, 2)) > 0]
        if not len(values):
            continue
        if not (ess := array_stats.ess(values).min()) >= MIN_ESS_PER_CHAIN * chains:
            faults.append(f"the effective sample size of {name!r} is {ess:.0f}")
        if chains > 1 and (rhat := array_stats.rhat(values).max()) > MAX_RHAT:
            faults.append(f"R-hat of {name!r} is {rhat:.3f}")
    return faults
