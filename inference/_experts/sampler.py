"""The experts' kernel as a sampler, for a model that is one mixture of experts and nothing else."""

from collections.abc import Iterator

import numpy as np
import pymc as pm
import xarray as xr

from bmc_ppl.inference._core import Block, Sampler
from bmc_ppl.models._bcmac import spread_rows

from .chain import log_density, race, run
from .graph import Problem

MONITORED_ROWS = 12


class ExpertsSampler(Sampler):
    default_tune = 200

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def chain(self, rng: np.random.Generator, tune: int, draws: int) -> Iterator[Block]:
        rows, priors = self.problem.rows, self.problem.priors
        for state in race(rows, priors, tune, rng):  # noqa: B007
            yield Block(0)
        for _, held in run(rows, priors, state, tune, rng):
            yield Block(len(held))
        for record, held in run(rows, priors, state, draws, rng):
            yield Block(len(held), self.problem.named(record), {"experts_in_use": (held > 0).sum(axis=1)})

    def monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        """The density of some rows' outcomes. No variable converges, since experts trade labels."""
        rows = self.problem.rows
        rows = rows.take(np.lexsort(rows.gate_inputs[::-1])[spread_rows(len(rows.values), MONITORED_ROWS)])
        chains = (
            self.problem.state(posterior.isel(chain=chain)) for chain in range(posterior.sizes["chain"])
        )
        densities = np.exp([log_density(rows, self.problem.priors, draws) for draws in chains])
        return xr.Dataset({"predictive_density": (("chain", "draw", "row"), densities / self.problem.spread)})


def recognise(model: pm.Model) -> ExpertsSampler | None:
    problem = Problem.find(model)
    return None if problem is None else ExpertsSampler(problem)
