"""The experts' kernel as a sampler, for a model that is one mixture of experts and nothing else."""

from collections.abc import Iterator

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import logsumexp

from bmc_ppl.inference._core import Block, Sampler
from bmc_ppl.models._bcmac import spread_rows

from .chain import log_density, run, successive_halving, sweeps_needed
from .graph import Problem

MONITORED_ROWS = 12
# On more rows a long run is slow, and seldom settles experts that overlap.
ROWS_FOR_LONG_RUNS = 1000


class ExpertsSampler(Sampler):
    default_tune = 300

    def __init__(self, problem: Problem) -> None:
        self.problem, rows = problem, problem.rows
        self.most_thinning = 9 if len(rows.values) <= ROWS_FOR_LONG_RUNS else 3
        in_order = np.lexsort(rows.gate_inputs[::-1])
        self.monitored_rows = rows.take(in_order[spread_rows(len(in_order), MONITORED_ROWS)])
        # SciPy's first look at an array loads the JAX that ArviZ left lazy, which two threads cannot do.
        logsumexp(np.zeros((2, 2)), axis=1)

    def chain(self, rng: np.random.Generator, tune: int, draws: int) -> Iterator[Block]:
        rows, priors = self.problem.rows, self.problem.priors
        for state in successive_halving(rows, priors, tune, rng):  # noqa: B007
            yield Block(0)
        predictions = [np.empty((0, len(self.monitored_rows.values)))]
        for record, held in run(rows, priors, state, tune, rng):
            predictions.append(log_density(self.monitored_rows, priors, record))
            yield Block(len(held))
        sweeps = sweeps_needed(np.concatenate(predictions)[tune // 5 :])
        for record, held in run(rows, priors, state, draws, rng, sweeps):
            yield Block(len(held), self.problem.named(record), {"experts_in_use": (held > 0).sum(axis=1)})

    def monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        """The density of some rows' outcomes. No variable converges, since experts trade labels."""
        chains = (
            self.problem.state(posterior.isel(chain=chain)) for chain in range(posterior.sizes["chain"])
        )
        densities = np.exp([log_density(self.monitored_rows, self.problem.priors, draws) for draws in chains])
        return xr.Dataset({"predictive_density": (("chain", "draw", "row"), densities / self.problem.spread)})


def recognise(model: pm.Model) -> ExpertsSampler | None:
    problem = Problem.find(model)
    return None if problem is None else ExpertsSampler(problem)
