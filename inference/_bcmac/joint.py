"""Several normal variables that are linear-Gaussian together, as one vector of weights.

An intercept and a tiled function can each explain the same level. Drawn in turn they would barely move.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from scipy.linalg import block_diag
from scipy.sparse import csr_array, diags_array, hstack

from bmc_ppl.inference._core import children, parents

from .affine import NotLinearGaussianError
from .linear_gaussian import Evaluate, Likelihood, LinearGaussian, count_weights, read_linear_gaussian
from .summary import LikelihoodData


@dataclass(frozen=True, eq=False)
class JointLikelihood:
    """One likelihood as each variable sees it when the others are 0, or None if it is not read."""

    parts: tuple[Likelihood | None, ...]
    sizes: tuple[TensorVariable, ...]

    @property
    def basis(self) -> list[TensorVariable]:
        return [e for part in self.parts if part for e in (*part.basis, part.slope)]

    def rows(self, evaluate: Evaluate) -> LikelihoodData:
        rows = next(filter(None, self.parts)).rows(evaluate)
        return replace(rows, slope=np.ones(len(rows.y)))

    def matrix(self, evaluate: Evaluate, size: int) -> csr_array:
        blocks, count = [], len(self.rows(evaluate).y)
        for part, width in zip(self.parts, (int(evaluate(size)) for size in self.sizes), strict=True):
            if part is None:
                blocks.append(csr_array((count, width)))
            else:
                blocks.append(
                    diags_array(part.rows(evaluate).slope) @ csr_array(part.matrix(evaluate, width))
                )
        return hstack(blocks, "csr")


@dataclass(frozen=True, eq=False)
class Joint:
    """Stands in for a `LinearGaussian`. ``parts`` are the variables' own, with the others set to 0."""

    parts: tuple[LinearGaussian, ...]
    likelihoods: tuple[JointLikelihood, ...]

    @classmethod
    def read(cls, model: pm.Model, variables: Sequence[TensorVariable]) -> Self:
        """Raise `NotLinearGaussianError` unless the variables' joint conditional posterior is normal."""
        zeros = {rv: pt.zeros([count_weights(rv)][: rv.ndim], rv.dtype) for rv in variables}
        terms = dict.fromkeys(term for rv in variables for term in children(model, rv))
        # Zeros must not be put inside a term that another term reads.
        chained = not parents(model, [given for term in terms for given in term.owner.inputs]).isdisjoint(
            terms
        )
        parts = [read_linear_gaussian(model, variable, None if chained else zeros) for variable in variables]
        if tangled := parents(model, [e for part in parts for e in part.expressions]) & set(variables):
            raise NotLinearGaussianError(
                f"The variables are not linear-Gaussian together: {min(rv.name for rv in tangled)!r} does "
                "more than add a term to the mean. Give it a step of its own, or leave it to NUTS."
            )
        by_term = [{term.variable: term for term in part.likelihoods} for part in parts]
        sizes = tuple(part.size for part in parts)
        return cls(
            tuple(parts), tuple(JointLikelihood(tuple(p.get(t) for p in by_term), sizes) for t in terms)
        )

    @property
    def expressions(self) -> list[TensorVariable]:
        return [expression for part in self.parts for expression in part.expressions]

    def prior(self, evaluate: Evaluate) -> tuple[NDArray, NDArray]:
        means, roots = zip(*(part.prior(evaluate) for part in self.parts), strict=True)
        if all(root.ndim == 1 for root in roots):
            return np.concatenate(means), np.concatenate(roots)
        return np.concatenate(means), block_diag(*(np.diag(r) if r.ndim == 1 else r for r in roots))
