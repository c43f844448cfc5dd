"""Find the variables that scale a linear-Gaussian model's prior and noise, and nothing else."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph.replace import graph_replace
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.basic import ExponentialRV, GammaRV, HalfNormalRV, InvGammaRV
from pytensor.tensor.subtensor import AdvancedSubtensor

from bmc_ppl.inference._core import children, current_value, parents

from .affine import is_op
from .linear_gaussian import Evaluate, LinearGaussian

# From an op's parameters to the prior in the form that `slice_scales` takes.
PRIORS: dict[type, Callable[..., tuple[float, float, float]]] = {
    HalfNormalRV: lambda width: (1, 0.5 / width**2, 2),
    ExponentialRV: lambda scale: (1, 1 / scale, 1),
    GammaRV: lambda shape, scale: (shape, 1 / scale, 1),
    InvGammaRV: lambda shape, scale: (-shape, scale, -1),
}


@dataclass(frozen=True)
class Scales:
    """Variables that are a factor of the prior's standard deviation (place 0) or of the noise's (place 1).

    ``problem`` has them set to 1.
    """

    variables: dict[int, TensorVariable]
    problem: LinearGaussian

    @classmethod
    def find(
        cls, model: pm.Model, problem: LinearGaussian, wanted: Collection[TensorVariable]
    ) -> Self | None:
        """None unless each wanted variable is one of the two."""
        if len(problem.likelihoods) != 1 or problem.spread.ndim > 1:
            return None
        (term,), variables = problem.likelihoods, {}
        spreads = [problem.spread, term.sigma]
        for place, spread in enumerate(spreads):
            for variable in wanted:
                if _is_lone_scale(model, variable) and _is_factor(model, variable, spread):
                    one = pt.constant(1.0, dtype=variable.dtype)
                    spreads[place] = one if spread is variable else graph_replace(spread, {variable: one})
                    variables[place] = variable
                    break
        problem = replace(problem, spread=spreads[0], likelihoods=(replace(term, sigma=spreads[1]),))
        found = cls(variables, problem)
        return None if set(variables.values()) != set(wanted) or found.reads(model, wanted) else found

    @property
    def expressions(self) -> list[TensorVariable]:
        """The parameters of the variables' priors."""
        return [parameter for variable in self.variables.values() for parameter in _parameters(variable)]

    def reads(self, model: pm.Model, variables: Collection[TensorVariable]) -> bool:
        return not parents(model, self.problem.expressions + self.expressions).isdisjoint(variables)

    def priors(self, evaluate: Evaluate) -> NDArray:
        """One line for each place, with zeros at a place that is fixed."""
        priors = np.zeros((2, 3))
        for place, variable in self.variables.items():
            values = [float(evaluate(parameter)) for parameter in _parameters(variable)]
            if not all(0 < value < np.inf for value in values):
                raise ValueError(f"The parameters of {variable.name!r} must be positive and finite.")
            priors[place] = PRIORS[type(variable.owner.op)](*values)
        return priors


def _parameters(variable: TensorVariable) -> list[TensorVariable]:
    parameters = variable.owner.op.dist_params(variable.owner)
    return list(parameters[1:] if isinstance(variable.owner.op, HalfNormalRV) else parameters)


def _is_factor(model: pm.Model, variable: TensorVariable, expression: TensorVariable) -> bool:
    if expression is variable:
        return True
    if expression.owner is None:
        return False
    inputs = expression.owner.inputs
    reading = [given for given in inputs if variable in parents(model, [given])]
    first = is_op(expression, DimShuffle | AdvancedSubtensor | ps.TrueDiv) and reading == [inputs[0]]
    product = is_op(expression, ps.Mul) and len(reading) == 1
    return (first or product) and _is_factor(model, variable, reading[0])


def _is_lone_scale(model: pm.Model, variable: TensorVariable) -> bool:
    if variable not in model.free_RVs or variable.ndim or type(variable.owner.op) not in PRIORS:
        return False
    # Another transform could cut off part of the support.
    if model.rvs_to_transforms[variable] is not pm.distributions.transforms.log:
        return False
    if isinstance(variable.owner.op, HalfNormalRV):
        location, _ = variable.owner.op.dist_params(variable.owner)
        if parents(model, [location]) or current_value(location) != 0:
            return False
    return len(children(model, variable)) == 1
