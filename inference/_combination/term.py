"""Find a combination in a model's graph, and read from it what the kernel needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import DirichletRV, LogNormalRV, NormalRV

from bmc_ppl.inference._core import children, parents
from bmc_ppl.models._combination import Pool, PooledRV
from bmc_ppl.models._core import unweighted

from .design import lay_out
from .likelihood import Design
from .pools import CODES
from .surrogate import Prior
from .variables import is_free


@dataclass(frozen=True)
class SimplexTerm:
    """One combination. ``variables`` are those that the kernel can update: the weights, then ``free``.

    ``data`` and ``priors`` are the expressions whose values `design` and `prior` take.
    """

    pool: Pool
    observed: TensorVariable
    weights: TensorVariable
    free: dict[str, TensorVariable]
    data: list[TensorVariable]
    priors: list[TensorVariable]

    @classmethod
    def find(cls, model: pm.Model, weights: TensorVariable) -> Self | None:
        """None unless ``weights`` is a Dirichlet that one pool reads, and nothing else does."""
        readers = children(model, weights)
        if not is_free(model, weights, DirichletRV) or weights.ndim != 1 or len(readers) != 1:
            return None
        term = cls.around(model, readers[0])
        if (
            term is None
            or term.weights is not weights
            or weights in parents(model, [*term.data, *term.priors])
        ):
            return None
        return term

    @classmethod
    def around(cls, model: pm.Model, observed: TensorVariable) -> Self | None:
        """None unless ``observed`` is a compiled pool's. Its weights may be any expression."""
        if observed not in model.observed_RVs:
            return None
        outcome, factors = unweighted(observed)
        if not isinstance(outcome.owner.op, PooledRV) or type(outcome.owner.op.pool) not in CODES:
            return None
        if any(factor.ndim > 1 for factor in factors):
            return None
        pool = outcome.owner.op.pool
        _, predictions, mask, weights, *parameters = outcome.owner.inputs
        data = [predictions, mask, model.rvs_to_values[observed], *factors]
        dirichlet = weights.owner is not None and isinstance(weights.owner.op, DirichletRV)
        free, priors = {}, [weights.owner.inputs[-1] if dirichlet else pt.constant([1.0])]
        for place, (name, kind) in enumerate(pool.parameters.items()):
            parameter, others = (
                parameters[place],
                [*data, weights, *parameters[:place], *parameters[place + 1 :]],
            )
            if (
                is_free(model, parameter, LogNormalRV if kind.positive else NormalRV)
                and parameter.ndim == len(kind.shape)
                and children(model, parameter) == [observed]
                and parameter not in parents(model, others)
            ):
                free[name] = parameter
                priors += parameter.owner.inputs[-2:]
            else:
                priors.append(parameter)
        return cls(pool, observed, weights, free, data, priors)

    @property
    def variables(self) -> list[TensorVariable]:
        return [self.weights, *self.free.values()]

    def design(
        self, data: Sequence[NDArray], *, arrange: bool = True, order: NDArray | None = None
    ) -> tuple[Design, float]:
        predictions, mask, y, *factors = data
        row_weights = np.asarray(np.prod(np.broadcast_arrays(1.0, *factors), axis=0))
        return lay_out(self.pool, predictions, mask, y, row_weights, arrange, order)

    def prior(self, priors: Sequence[NDArray], predictions: NDArray) -> Prior:
        concentration, *rest = (np.asarray(values, dtype=float) for values in priors)
        if concentration.shape != predictions.shape[1:2] or not (concentration > 0).all():
            raise ValueError(f"`concentration` must be positive for each of {predictions.shape[1]} members.")
        values, means, scales = iter(rest), [np.empty(0)], [np.empty(0)]
        for name, size in self._sizes(predictions).items():
            mean, scale = next(values), np.zeros(())
            if name in self.free:
                scale = _positive(f"The prior scale of `{name}`", next(values))
            elif self.pool.parameters[name].positive:
                mean = np.log(_positive(f"`{name}`", mean))
            means.append(np.broadcast_to(mean, size))
            scales.append(np.broadcast_to(scale, size))
        return Prior(concentration, np.concatenate(means), np.concatenate(scales))

    def places(self, predictions: NDArray) -> dict[str, int | slice]:
        """Where each free parameter is in the kernel's position, which starts with the weights."""
        places: dict[str, int | slice] = {}
        start = predictions.shape[1]
        for name, size in self._sizes(predictions).items():
            if name in self.free:
                places[name] = slice(start, start + size) if self.free[name].ndim else start
            start += size
        return places

    def named(self, positions: NDArray, places: dict[str, int | slice]) -> dict[str, NDArray]:
        """The free parameters of (draws, position), as the model has them."""
        named = {}
        for name, place in places.items():
            values = positions[:, place]
            named[self.free[name].name] = np.exp(values) if self.pool.parameters[name].positive else values
        return named

    def _sizes(self, predictions: NDArray) -> dict[str, int]:
        return {
            name: math.prod(predictions.shape[-1] if size < 0 else size for size in parameter.shape)
            for name, parameter in self.pool.parameters.items()
        }


def _positive(what: str, values: NDArray) -> NDArray:
    if not (values > 0).all():
        raise ValueError(f"{what} must be positive, but is {values}.")
    return values
