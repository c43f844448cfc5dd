"""Compare ways to combine, each scored on rows that its weights did not see."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy.special import softmax

from bmc_ppl import inference
from bmc_ppl.inference._combination import PoolDraws

from .importance import good_k, left_out_weights
from .model import Scored, build_model, row_counts
from .pseudo_bma import Bootstrap, pseudo_bma_weights
from .stacking import left_out_stacking_weights, stacking_weights
from .weighting import among, averaged, log_score, mean_weights, pooled, with_floor

# Up to this many rows use every draw. In a longer table most rows barely move the weights, and use a few.
ROWS_WITH_EVERY_DRAW, FEW_DRAWS = 1000, 128
# Log importance ratios with a larger standard deviation get every draw, and Pareto smoothing.
SMALL_SPREAD = 0.2
# Pareto k cannot be told from fewer draws.
DRAWS_FOR_PSIS = 100
FOLDS = 10


def point_weights(scores: xr.Dataset, log_marginal_likelihood: Mapping[Any, float] | None) -> pd.DataFrame:
    """The weights that other methods give: one column a method, indexed by member."""
    rows, members = Scored.of(scores), scores.indexes["member"]
    weights = {
        "stacking": stacking_weights(rows),
        "pseudo_bma": pseudo_bma_weights(rows),
        "pseudo_bma_plus": Bootstrap(rows, np.random.default_rng(0)).weights,
        "equal": np.full(len(members), 1 / len(members)),
    }
    if log_marginal_likelihood is not None:
        evidence = pd.Series(log_marginal_likelihood, dtype=float).reindex(members)
        if evidence.isna().any():
            raise ValueError(f"`log_marginal_likelihood` lacks the members {list(members[evidence.isna()])}.")
        weights["bma"] = softmax(evidence.to_numpy())
    return pd.DataFrame(weights, members)


def left_out_posterior_weights(
    scores: xr.Dataset, draws: PoolDraws, concentration: Any, rng: np.random.Generator
) -> NDArray:
    """For each of the `Scored` rows, its mean weights under the posterior given the other rows.

    That is importance sampling, except for rows that it fails on: those are left out of new fits, in folds.
    """
    rows, varying = Scored.of(scores), draws.varying
    if rows.counts.sum() - rows.removed.max() <= 0:
        raise ValueError("Leaving a row out needs at least two rows, or groups, that count.")

    def covariates(chosen: NDArray) -> pd.DataFrame | None:
        return varying.table.iloc[rows.places[chosen]] if varying else None

    def reweigh(draws: PoolDraws, chosen: NDArray, smooth: bool) -> tuple[NDArray, NDArray]:
        """The weights, and how far to doubt them: Pareto k, or before smoothing the ratios' spread."""
        weights, doubt = np.empty((len(chosen), rows.density.shape[1])), np.empty(len(chosen))
        for chunk, local in draws.local_weights(covariates(chosen), len(chosen)):
            local, part = with_floor(local), chosen[chunk]
            present = rows.present[part]
            terms = rows.removed[part] * np.log(pooled(local, rows.density[part]) / pooled(local, present))
            if smooth:
                _, log_shares, k = zip(*left_out_weights(terms), strict=True)
                shares, doubt[chunk] = np.exp(np.concatenate(log_shares).T), np.concatenate(k)
            else:
                shares, doubt[chunk] = np.exp(terms.min(axis=0) - terms), terms.std(axis=0)
            weights[chunk] = averaged(local, present, shares / shares.sum(axis=0))
        return weights, doubt

    every = np.arange(len(rows.places))
    weights, spread = reweigh(
        draws if len(every) <= ROWS_WITH_EVERY_DRAW else draws.thinned(FEW_DRAWS), every, False
    )
    doubtful = np.flatnonzero(spread > SMALL_SPREAD)
    if len(doubtful) and len(draws.weights) >= DRAWS_FOR_PSIS:
        weights[doubtful], k = reweigh(draws, doubtful, True)
        doubtful = doubtful[~(k <= good_k(len(draws.weights)))]
    for fold in np.array_split(rng.permutation(doubtful), min(FOLDS, len(doubtful))) if len(doubtful) else ():
        counts = row_counts(scores).copy()
        counts[rows.places[fold]] -= rows.removed[fold]
        model = build_model(scores.assign(row_weight=("row", counts)), concentration, varying)
        trace = inference.sample(
            model, chains=2, random_seed=rng, progressbar=False, compute_convergence_checks=False
        )
        refitted = PoolDraws.from_trace(trace, "weights", "linear", varying)
        weights[fold] = mean_weights(refitted, covariates(fold), rows.present[fold])
    return weights


def left_out_scores(
    scores: xr.Dataset, draws: PoolDraws, concentration: Any, rng: np.random.Generator
) -> pd.DataFrame:
    """Each `Scored` row's log density under each way to combine, and then under each member."""
    rows, members = Scored.of(scores), scores.indexes["member"]
    weights = {
        "bmc": left_out_posterior_weights(scores, draws, concentration, rng),
        "stacking": left_out_stacking_weights(rows),
        "pseudo_bma_plus": Bootstrap(rows, rng).left_out_weights(),
        "equal": among(np.full(len(members), 1 / len(members)), rows.present),
    }
    columns = [*weights, *(f"{name} (member)" if name in weights else name for name in members)]
    values = np.column_stack(
        [*(log_score(rows.log_density, each) for each in weights.values()), rows.log_density]
    )
    return pd.DataFrame(values, scores.get_index("row")[rows.places], pd.Index(columns, tupleize_cols=False))


@np.errstate(invalid="ignore", divide="ignore")
def elpd_table(pointwise: pd.DataFrame, rows: Scored) -> pd.DataFrame:
    """Totals and their standard errors, as in ``az.compare``."""

    def total(values: NDArray, counted: NDArray | slice = slice(None)) -> tuple[float, float]:
        values, counts, removed = values[counted], rows.counts[counted], rows.removed[counted]
        size = (counts / removed).sum()
        deviations = values - np.average(values, weights=counts)
        return counts @ values, np.sqrt((counts * removed) @ deviations**2 * size / (size - 1))

    columns = np.ascontiguousarray(pointwise.to_numpy().T)
    totals = np.array([total(values) for values in columns])
    best, present = columns[np.nanargmax(totals[:, 0])], ~np.isnan(columns)
    differences = [total(values - best, counted) for values, counted in zip(columns, present, strict=True)]
    table = pd.DataFrame(np.c_[totals, differences], pointwise.columns, ["elpd", "se", "elpd_diff", "dse"])
    return table if present.all() else table.assign(rows=present.sum(axis=1))
