"""Chains for a pool whose weights are one of a few candidates, and whose noise is unknown.

A candidate and its noise are proposed together, from each candidate's Laplace approximation with
heavier tails, and accepted or rejected by the exact density.
"""

from collections.abc import Iterator

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from pytensor.graph import Constant
from pytensor.graph.basic import equal_computations
from pytensor.tensor import TensorVariable
from scipy.special import softmax

from bmc_ppl.inference._combination import (
    SimplexTerm,
    fit_surrogate,
    log_likelihood,
    normal_log_prior,
    unviewed,
)
from bmc_ppl.inference._core import Block, Sampler, children, current_value, parents
from bmc_ppl.models._combination import NormalPool

DEGREES_OF_FREEDOM = 6
BLOCK_DRAWS = 100
PROPOSALS_PER_DRAW = 2


def recognise_candidates(model: pm.Model) -> Sampler | None:
    if len(model.observed_RVs) != 1 or model.potentials:
        return None
    term = SimplexTerm.around(model, model.observed_RVs[0])
    if term is None or not isinstance(term.pool, NormalPool) or parents(model, [*term.data, *term.priors]):
        return None
    others = [variable for variable in model.free_RVs if variable not in term.free.values()]
    shown = [named.name for named in model.deterministics if unviewed(named) is unviewed(term.weights)]
    if not others and isinstance(term.weights, Constant):
        return CandidateSampler(term, term.weights.data[None], np.ones(1), None, shown)
    if len(others) != 1 or not _picks_a_row(term.weights, others[0]) or len(children(model, others[0])) != 1:
        return None
    prior = others[0].owner.inputs[-1]
    if parents(model, [prior]):
        return None
    return CandidateSampler(
        term, term.weights.owner.inputs[0].data, current_value(prior), others[0].name, shown
    )


def _picks_a_row(weights: TensorVariable, choice: TensorVariable) -> bool:
    if weights.owner is None or not isinstance(choice.owner.op, pm.Categorical):
        return False
    table = weights.owner.inputs[0]
    return isinstance(table, Constant) and table.ndim == 2 and equal_computations([weights], [table[choice]])


class CandidateSampler(Sampler):
    default_tune = 50

    def __init__(
        self, term: SimplexTerm, candidates: NDArray, prior: NDArray, choice: str | None, shown: list[str]
    ) -> None:
        means, mask, *rest = (current_value(expression).astype(float) for expression in term.data)
        self.term, self.candidates, self.choice, self.shown = term, candidates, choice, shown
        self.places = term.places(means[:, :1])
        self.prior = term.prior([current_value(expression) for expression in term.priors], means[:, :1])
        self.log_prior = np.log(prior, dtype=float)
        self.designs = []
        for weights in candidates:
            share = (mask @ weights)[:, None]
            pooled = ((means * mask) @ weights)[:, None] / np.where(share > 0, share, 1)
            self.designs.append(term.design([pooled, share > 0, *rest])[0])
        self.fits = [fit_surrogate(design, self.prior) for design in self.designs]
        self.free = self.prior.scale > 0
        self.log_volume = np.array([np.log(np.diag(fit.spread[self.free])).sum() for fit in self.fits])
        peaks = [self._log_density(place, np.r_[1.0, fit.location]) for place, fit in enumerate(self.fits)]
        self.shares = softmax(peaks + self.log_volume)

    def chain(self, rng: np.random.Generator, tune: int, draws: int) -> Iterator[Block]:
        current = -np.inf, 0, np.r_[1.0, self.fits[0].location]
        for total, kept in ((tune, False), (draws, True)):
            for start in range(0, total, BLOCK_DRAWS):
                count, states = min(BLOCK_DRAWS, total - start), []
                for proposal in self._proposals(rng, count * PROPOSALS_PER_DRAW):
                    accepted = proposal[0] - current[0] > -rng.standard_exponential()
                    current = proposal if accepted else current
                    states.append((accepted, *current[1:]))
                accepts, chosen, positions = (
                    np.array(values).reshape(count, PROPOSALS_PER_DRAW, -1)
                    for values in zip(*states, strict=True)
                )
                posterior = self.term.named(positions[:, -1], self.places)
                posterior |= dict.fromkeys(self.shown, self.candidates[chosen[:, -1, 0]])
                if self.choice is not None:
                    posterior[self.choice] = chosen[:, -1, 0]
                stats = {
                    "acceptance_rate": accepts.mean(axis=(1, 2)),
                    "diverging": np.zeros(count, dtype=bool),
                }
                yield Block(count, posterior, stats) if kept else Block(count)

    def monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        """The noise. R-hat means little for a candidate that is drawn a handful of times."""
        return posterior[[variable.name for variable in self.term.free.values()]]

    def _proposals(self, rng: np.random.Generator, count: int) -> Iterator[tuple[float, int, NDArray]]:
        """Each with its log importance weight, its candidate and its position."""
        chosen, size = rng.choice(len(self.shares), count, p=self.shares), self.free.sum()
        z = rng.standard_normal((count, size)) / np.sqrt(
            rng.chisquare(DEGREES_OF_FREEDOM, (count, 1)) / DEGREES_OF_FREEDOM
        )
        log_t = -(DEGREES_OF_FREEDOM + size) / 2 * np.log1p((z**2).sum(axis=1) / DEGREES_OF_FREEDOM)
        log_proposal = log_t + np.log(self.shares[chosen]) - self.log_volume[chosen]
        for place, standard, density in zip(chosen, z, log_proposal, strict=True):
            position = np.append(1.0, self.fits[place].location + self.fits[place].spread @ standard)
            yield self._log_density(place, position) - density, place, position

    def _log_density(self, place: int, position: NDArray) -> float:
        likelihood = log_likelihood(self.designs[place], position)
        return likelihood + normal_log_prior(self.prior, position) + self.log_prior[place]
