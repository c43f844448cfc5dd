"""The network's kernel in a compiled loop, for a model that is one network and nothing else."""

from collections.abc import Iterator

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.tensor import TensorVariable

from bmc_ppl.inference._core import Block, RandomValueError, Sampler, current_value

from .chain import Chain
from .graph import find_network
from .problem import Problem

# Cycles x rows x weights: a fraction of a second.
BLOCK_WORK = 20_000_000
MAX_BLOCK_CYCLES = 500


class NetworkSampler(Sampler):
    default_tune = 500

    def __init__(self, problem: Problem, names: list[str]) -> None:
        self.problem, self.names = problem, names
        self.target = problem.target()

    def chain(self, rng: np.random.Generator, tune: int, draws: int) -> Iterator[Block]:
        chain, state = Chain(rng, tune), self.problem.start(rng)
        work = self.target.y.size * (state.hidden.size + len(state.output) ** 2)
        block = int(np.clip(BLOCK_WORK // work, 1, MAX_BLOCK_CYCLES))
        for done in range(0, tune, block):
            yield Block(len(chain.advance(self.target, state, min(block, tune - done))))
        for done in range(0, draws, block):
            record = chain.advance(self.target, state, min(block, draws - done))
            values, stats = self.problem.read(record)
            yield Block(len(record), dict(zip(self.names, values, strict=True)), stats)

    def monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        """Predictions and the noise variance. The weights never converge, since nodes swap roles."""
        curves = self.problem.monitored_curves(*(posterior[name].to_numpy() for name in self.names[:2]))
        rows = {"monitored_row": self.problem.monitored_rows()}
        return posterior[self.names[2:]].assign(
            prediction=xr.DataArray(curves, rows, ("chain", "draw", *rows))
        )


def recognise(model: pm.Model, counts: TensorVariable | None = None) -> NetworkSampler | None:
    """The sampler for a model that is one network, with any ``counts`` of a bagged model left out."""
    if len(model.observed_RVs) != 1 or model.potentials:
        return None
    graph = find_network(model, model.observed_RVs[0])
    if graph is None or set(model.free_RVs) - {counts} != set(graph.variables):
        return None
    try:
        arrays = [current_value(expression) for expression in graph.inputs if expression is not counts]
    except RandomValueError:
        return None
    return NetworkSampler(Problem.from_arrays(arrays), [variable.name for variable in graph.variables])
