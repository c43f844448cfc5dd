"""Whole chains for a model that is one combination whose weights vary."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bmc_ppl.inference._core import ACCEPTANCE, DIVERGING, LP, STEPS, Block, Sampler, current_value

from .gate_chain import TUNE, GateChain
from .gate_likelihood import pack_rows
from .gate_term import GateTerm
from .likelihood import log_likelihood
from .surrogate import fit_surrogate
from .term import SimplexTerm

# Cells of the design that are passed over between chances to interrupt.
BLOCK_WORK = 1e8
# Elements of one effect. Among thousands, some R-hat is high by chance.
MOST_MONITORED = 250


class VaryingSampler(Sampler):
    default_tune, most_thinning = TUNE, 3

    def __init__(self, term: SimplexTerm, gate_term: GateTerm) -> None:
        data = [current_value(expression) for expression in term.data]
        self.term, self.gate_term, self.gate = term, gate_term, gate_term.read(len(data[0]))
        self.places = term.places(data[0][:, :0])
        priors = [self.gate.concentration, *(current_value(expression) for expression in term.priors[1:])]
        self.prior = term.prior(priors, data[0])
        self.design, self.constant = term.design(data, arrange=False, order=self.gate.order)
        self.rows = pack_rows(self.design, self.gate)
        fixed = fit_surrogate(self.design, self.prior)
        self.start = self._even_out(fixed.centre, fixed.location), fixed.location
        spread = fixed.spread[self.prior.scale > 0]
        self.parameter_covariance = spread @ spread.T

    def chain(self, rng: np.random.Generator, tune: int, draws: int) -> Iterator[Block]:
        problem = self.gate, self.design, self.rows, self.prior, self.parameter_covariance
        chain, steps = GateChain(*problem, self.gate.start(*self.start, rng), rng, tune), 100.0
        for _ in range(tune):
            chain.step()
            yield Block(1)
        while draws:
            count = min(
                int(BLOCK_WORK / (steps * (len(self.rows) + len(chain.coordinates.packed)))) + 1, draws
            )
            states, stats = chain.draw(count)
            log_prior = self.gate.log_prior(states) + self.prior.of_parameters(states.parameters)
            yield Block(
                count,
                self.gate_term.named(self.gate, states) | self.term.named(states.parameters, self.places),
                {
                    "lp": stats[:, LP] + self.constant + log_prior,
                    "acceptance_rate": stats[:, ACCEPTANCE],
                    "n_steps": stats[:, STEPS].astype(int),
                    "step_size": np.full(count, chain.step_size),
                    "diverging": stats[:, DIVERGING] > 0,
                },
            )
            draws, steps = draws - count, stats[:, STEPS].mean()

    def monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        """The weights, the pool's parameters, the scales and the effects. Of many groups, an even sample."""
        weights, *others = self.gate_term.monitored
        chosen = posterior[[weights, *(variable.name for variable in self.term.free.values()), *others]]
        groups = {values.dims[2]: values for values in chosen.data_vars.values() if values.ndim == 4}
        return chosen.thin({dim: 1 + values[0, 0].size // MOST_MONITORED for dim, values in groups.items()})

    def _even_out(self, weights: NDArray, parameters: NDArray) -> NDArray:
        """Move fixed weights towards equal ones, as a member that is poor overall may rule somewhere."""
        shares = [weights + share * (1 / len(weights) - weights) for share in 0.5 * 0.1 ** np.arange(12)]
        lowest = (
            log_likelihood(self.design, np.append(weights, parameters)) - self.design.row_weights.sum() / 2
        )
        return next(
            (w for w in shares if log_likelihood(self.design, np.append(w, parameters)) >= lowest), weights
        )
