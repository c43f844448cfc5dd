"""The weights that other methods give to the same log densities."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import compare
from arviz_stats.utils import ELPDDataLOO
from scipy.special import softmax

ARVIZ_METHODS = {"stacking": "stacking", "pseudo_bma": "pseudo-BMA", "pseudo_bma_plus": "BB-pseudo-BMA"}
# Pseudo-BMA+ holds a thousand bootstrap weights for each row.
MAX_ROWS = 250_000


def point_weights(
    log_density: xr.DataArray, log_marginal_likelihood: Mapping[Any, float] | None
) -> pd.DataFrame:
    """One column a method, indexed by member."""
    rows, members = log_density.sizes["row"], log_density.indexes["member"]
    if rows > MAX_ROWS:
        raise ValueError(f"There are {rows:,} rows, and the methods can be compared on up to {MAX_ROWS:,}.")
    # ArviZ exponentiates these as they are, and takes differences of them.
    shifted = (log_density - log_density.max("member")).clip(min=-1e100)
    weights = {}
    for column, method in ARVIZ_METHODS.items():
        # Its optimiser steps onto the simplex's walls, where a density of 0 would end the search.
        scores = shifted.clip(min=-40) if method == "stacking" else shifted
        results = {place: _result(scores.isel(member=place, drop=True)) for place in range(len(members))}
        with warnings.catch_warnings(action="ignore"):
            found = compare(results, method=method, round_to="none")["weight"].sort_index().clip(lower=0)
        weights[column] = (found / found.sum()).to_numpy()
    weights["equal"] = np.full(len(members), 1 / len(members))
    if log_marginal_likelihood is not None:
        evidence = pd.Series(log_marginal_likelihood, dtype=float).reindex(members)
        if evidence.isna().any():
            raise ValueError(f"`log_marginal_likelihood` lacks the members {list(members[evidence.isna()])}.")
        weights["bma"] = softmax(evidence.to_numpy())
    return pd.DataFrame(weights, members)


def _result(scores: xr.DataArray) -> ELPDDataLOO:
    return ELPDDataLOO(
        elpd=float(scores.sum()),
        se=0.0,
        p=0.0,
        n_samples=1,
        n_data_points=len(scores),
        scale="log",
        warning=False,
        good_k=0.7,
        elpd_i=scores.drop_vars("row", errors="ignore"),
    )
