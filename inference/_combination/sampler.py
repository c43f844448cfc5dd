"""Whole chains of the simplex kernel, for a model that is one combination."""

from collections.abc import Iterator

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from scipy.special import gammaln

from bmc_ppl.inference._core import Block, Sampler, current_value, parents

from .gate_sampler import VaryingSampler
from .gate_term import GateTerm
from .kernel import advance
from .likelihood import log_likelihood
from .surrogate import fit_surrogate
from .term import SimplexTerm
from .tuning import WINDOW_DRAWS, Tuner

# Multiply-adds between chances to interrupt.
BLOCK_WORK = 2e8


def recognise(model: pm.Model) -> Sampler | None:
    """The sampler for a model that is one combination of data, with fixed or varying weights."""
    if len(model.observed_RVs) != 1 or model.potentials:
        return None
    term = SimplexTerm.around(model, model.observed_RVs[0])
    if term is None or parents(model, [*term.data, *term.priors]):
        return None
    others = set(model.free_RVs) - set(term.free.values())
    if others == {term.weights} and SimplexTerm.find(model, term.weights) is not None:
        return SimplexSampler(term)
    gate = GateTerm.find(model, term.weights)
    return VaryingSampler(term, gate) if gate is not None and others == set(gate.variables) else None


class SimplexSampler(Sampler):
    default_tune, most_thinning = 5 * WINDOW_DRAWS, 9

    def __init__(self, term: SimplexTerm) -> None:
        data = [current_value(expression) for expression in term.data]
        self.term = term
        self.places = term.places(data[0])
        self.design, self.constant = term.design(data)
        self.prior = term.prior([current_value(expression) for expression in term.priors], data[0])
        self.surrogate = fit_surrogate(self.design, self.prior)

    def chain(self, rng: np.random.Generator, tune: int, draws: int) -> Iterator[Block]:
        position, z = self._start(rng)
        likelihood = log_likelihood(self.design, position)
        tuner, done = Tuner(self.design, self.surrogate), 0
        while done < tune + draws:
            settings = tuner.settings
            if done < tune:
                count = min(WINDOW_DRAWS, tune - done)
            else:
                work = settings.rounds * (
                    self.design.features.size + settings.moves * (500 + 5 * len(position))
                )
                count = min(int(BLOCK_WORK / work) + 1, tune + draws - done)
            positions, likelihoods, acceptance = advance(
                self.design, self.prior, self.surrogate, settings, position, z, likelihood, count, rng
            )
            likelihood = likelihoods[-1]
            if done < tune:
                tuner.learn(positions, acceptance)
                yield Block(count)
            else:
                stats = {
                    "lp": likelihoods + self.constant + self._log_prior(positions),
                    "acceptance_rate": acceptance,
                    "n_steps": np.full(count, settings.rounds),
                    "diverging": np.zeros(count, dtype=bool),
                }
                weights = {self.term.weights.name: positions[:, : len(self.prior.concentration)]}
                yield Block(count, weights | self.term.named(positions, self.places), stats)
            done += count

    def _start(self, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """About a posterior standard deviation from the centre in every direction, walls allowing."""
        surrogate = self.surrogate
        step = rng.standard_normal(len(surrogate.directions)) @ surrogate.directions
        step *= 0.9 / max(0.9, (-step / surrogate.centre).max())
        z = rng.standard_normal(surrogate.spread.shape[1:])
        parameters = surrogate.location + surrogate.coupling @ step + surrogate.spread @ z
        return np.concatenate([surrogate.centre + step, parameters]), z

    def _log_prior(self, positions: NDArray) -> NDArray:
        """In PyMC's unconstrained space, as NUTS reports it."""
        concentration, members = self.prior.concentration, len(self.prior.concentration)
        normaliser = gammaln(concentration.sum()) - gammaln(concentration).sum() + np.log(members)
        dirichlet = np.log(positions[:, :members]) @ concentration + normaliser
        return dirichlet + self.prior.of_parameters(positions[:, members:])
