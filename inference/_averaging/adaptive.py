"""The adaptive Dirichlet search of Monteith et al. (2011, section III-B). It is a search, not a sampler."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numba import njit
from numpy.typing import NDArray
from scipy.special import softmax

from bmc_ppl.inference._core import build_trace
from bmc_ppl.models._averaging import class_noise_log_likelihood

from .enumeration import Scoring
from .votes import find_contests

BATCH, BATCHES = 3, 3**9
# Multiply-adds between chances to interrupt.
BLOCK_WORK = 500_000_000
NO_POSTERIOR = "Candidates of an adaptive search, resampled by likelihood. Their spread is no posterior."


def adaptive_search(
    model: pm.Model, *, draws: int, random_seed: Any
) -> tuple[xr.DataTree, NDArray[np.float64]]:
    """Search the weights of a model that is one ``averaging(over="simplex")``.

    Returns a trace, and the mean of all candidates weighted by their likelihood (equation 4). The trace's
    ``posterior`` is one chain of candidates, resampled by likelihood and kept in the order they were tried.
    Its ``search`` group has each batch's best weights, their log likelihood, and alpha after adding them.
    """
    scoring = Scoring.find(model)
    if scoring is None or not isinstance(scoring.candidate.owner.op, pm.Dirichlet):
        raise ValueError("The adaptive search needs a model that is one `averaging(over='simplex')`.")
    rng = np.random.default_rng(random_seed)
    _, members, classes = scoring.probabilities.shape
    contests = find_contests(scoring.probabilities, scoring.y, scoring.counts, 0, 1)
    margins, alpha = np.ascontiguousarray(contests.margins.T), np.ones(members)
    tried, correct = np.empty((BATCHES, BATCH, members)), np.empty((BATCHES, BATCH))
    step = BLOCK_WORK // (BATCH * margins.size + 1) + 1
    for start in range(0, BATCHES, step):
        block = slice(start, start + step)
        _search(margins, contests.starts, contests.counts, alpha, rng, tried[block], correct[block])
    likelihood = class_noise_log_likelihood(contests.safe + correct, contests.rows, classes)

    share, candidates = softmax(likelihood.ravel()), tried.reshape(-1, members)
    kept = np.sort(rng.choice(len(share), draws, p=share))
    name = scoring.candidate.name
    stats = {"log_likelihood": likelihood.ravel()[kept][None]}
    trace = build_trace(model, {name: candidates[kept][None]}, stats, {"note": NO_POSTERIOR})
    best = np.arange(BATCHES), correct.argmax(axis=1)
    dims = [str(dim) for dim in trace["posterior"][name].dims]
    path = {
        name: (dims, tried[best][None]),
        "alpha": (dims, 1 + tried[best].cumsum(axis=0)[None]),
        "log_likelihood": (dims[:2], likelihood[best][None]),
    }
    coords = {"chain": [0], "draw": np.arange(BATCHES), dims[2]: trace["posterior"][name][dims[2]].to_numpy()}
    trace["search"] = xr.Dataset(path, coords)
    return trace, share @ candidates


@njit(nogil=True, cache=True)
def _search(
    margins: NDArray,
    starts: NDArray,
    counts: NDArray,
    alpha: NDArray,
    rng: Any,
    tried: NDArray,
    correct: NDArray,
) -> None:
    """Fill in each candidate's weights and its count of contested rows right, and add the best to alpha."""
    members, rivals = margins.shape
    sums = np.empty(rivals)
    for batch in range(len(tried)):
        for place in range(tried.shape[1]):
            weights = tried[batch, place]
            for member in range(members):
                weights[member] = rng.standard_gamma(alpha[member])
            weights /= weights.sum()
            sums[:] = 0.0
            for member in range(members):
                weight = weights[member]
                for rival in range(rivals):
                    sums[rival] += weight * margins[member, rival]
            total = 0.0
            for row in range(len(counts)):
                won = True
                for rival in range(starts[row], starts[row + 1]):
                    won &= sums[rival] > 0
                total += won * counts[row]
            correct[batch, place] = total
        alpha += tried[batch, correct[batch].argmax()]
