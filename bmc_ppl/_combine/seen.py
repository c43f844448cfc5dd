"""Know the fitting rows again, so that they are never scored as new ones."""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy.special import gammaln
from scipy.stats import binom, spearmanr

from .plausibility import ENOUGH_ROWS, INSIST
from .scores import Evidence

# How rarely new rows may be taken for old ones.
CHANCE = 1e-6
MEMBERS_LOOKED_AT = 3


def remember(evidence: Evidence, outcomes: list[NDArray | None]) -> xr.Dataset:
    """What is kept of each row: ``as_given``, ``group`` and ``observed``, where they add to the scores."""
    kept = xr.Dataset()
    plain = not any(evidence.parts(name)[0].is_trace for name in evidence.names)
    if not plain or evidence.groups is not None or outcomes[0] is not None:
        kept["as_given"] = xr.DataArray(evidence.as_given().rename_axis("row"), dims=("row", "place"))
    if evidence.groups is not None:
        kept["group"] = "row", evidence.groups.codes
    if outcomes[0] is not None:
        kept["observed"] = "value", outcomes[0].ravel()
    return kept


def refuse_fitting_rows(
    new: pd.DataFrame, scores: xr.Dataset, kept: xr.Dataset, same_covariates: bool
) -> None:
    """``new`` is `Evidence.as_given`, with the members in the combination's order."""
    tables = [scores["log_density"], *([kept["as_given"]] if "as_given" in kept else [])]
    places = np.flatnonzero(new.notna().any().to_numpy())[:MEMBERS_LOOKED_AT]
    for table in tables:
        old, index = table.to_numpy(), table.get_index("row")
        if any(are_copies(new.iloc[:, place].to_numpy(), old[:, place], same_covariates) for place in places):
            raise fitting_rows_error()
        for order in _orders(new.index, index):
            alike = [_are_alike(new.iloc[:, place].to_numpy()[order], old[:, place]) for place in places]
            if 2 * sum(alike) > len(alike):
                raise fitting_rows_error()


def fitting_rows_error() -> ValueError:
    return ValueError(
        "These are rows that the weights were learnt from, so their score would be too high. `evaluate()` "
        "scores each of them with weights that did not see it. For new rows, compute each member's log "
        f"likelihood on them. {INSIST}"
    )


def are_copies(new: NDArray, old: NDArray, same_covariates: bool = True) -> bool:
    """Whether more new values equal old ones than chance allows.

    With few possible values, as in a table of categories, new rows repeat old scores all the time. How often
    a new row meets a value seen once is estimated from those seen twice (Good and Turing).
    """
    new, old = (values[np.abs(values) < 1e38].astype(np.float32) for values in (new, old))
    values, counts = np.unique(old, return_counts=True)
    if len(values) < 2 or not len(new):
        return False
    found = np.unique(new)
    places = np.minimum(np.searchsorted(values, found), len(values) - 1)
    matched = values[places] == found
    rate = min(1.0, (2 * (counts == 2).sum() + 1) / (len(old) + 1))
    if binom.sf((matched & (counts[places] == 1)).sum() - 1, len(new), rate) < CHANCE:
        return True
    if not (same_covariates and matched.all()):
        return False
    if len(values) == len(old):
        return len(old) >= ENOUGH_ROWS or len(found) == len(old)
    if len(new) != len(old) or not np.array_equal(np.sort(new), np.sort(old)):
        return False
    # The chance that new rows come in this very order, or else with just these counts.
    log_chance = counts @ np.log(counts / len(old))
    if not np.array_equal(new, old):
        log_chance += gammaln(len(old) + 1) - gammaln(counts + 1).sum()
    return log_chance < np.log(1e-3)


def _orders(new: pd.Index, old: pd.Index) -> list[NDArray]:
    """The ways in which the new rows might be the old ones: by position, and by label."""
    if len(new) != len(old) or len(old) < ENOUGH_ROWS:
        return []
    position = np.arange(len(old))
    if new.equals(old):
        return [position]
    shared = new.is_unique and old.isin(new).all()
    if shared:
        return [position, new.get_indexer(old)]
    return [position] if any(np.array_equal(index, position) for index in (new, old)) else []


def _are_alike(new: NDArray, old: NDArray) -> bool:
    """Whether these score the same outcomes, though from other draws, in sample, or rounded.

    A row's density in sample is hardly ever below its held-out one, while a fresh outcome's often is.
    """
    known = np.isfinite(new) & np.isfinite(old)
    new, old = new[known], old[known]
    if len(old) < ENOUGH_ROWS or np.ptp(new) == 0 or np.ptp(old) == 0:
        return False
    # One shared outlier fools the plain correlation, and classes that seldom change fool that of ranks.
    close = (new < old - 0.25).mean() < 0.05 and np.corrcoef(new, old)[0, 1] > 0.8
    return bool(close and spearmanr(new, old).statistic > 0.8)
