"""Find a network in a model's graph, and check that the kernel covers every term that reads it."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from pymc.logprob.transforms import LogTransform
from pytensor.compile.ops import ViewOp
from pytensor.graph import Constant
from pytensor.scalar import Sqrt
from pytensor.tensor import TensorVariable, as_tensor
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.basic import InvGammaRV, NormalRV, StudentTRV

from bmc_ppl.inference._core import children, parents
from bmc_ppl.models._core import unweighted
from bmc_ppl.models._network import NetworkFunction


@dataclass(frozen=True)
class NetworkGraph:
    """The variables that the kernel moves, and the expressions that `Problem.from_arrays` takes."""

    observed: TensorVariable
    hidden: TensorVariable
    output: TensorVariable
    variance: TensorVariable | None
    inputs: list[TensorVariable]

    @property
    def variables(self) -> list[TensorVariable]:
        return [self.hidden, self.output] + ([] if self.variance is None else [self.variance])


def find_network(model: pm.Model, observed: TensorVariable, own_variance: bool = True) -> NetworkGraph | None:
    """The network that is the mean of ``observed``, unless the kernel would miss a term that reads it.

    The noise variance is the kernel's to move only if it is conjugate. Any other noise scale is an input.
    """
    distribution, factors = unweighted(observed)
    op = distribution.owner.op
    if type(op) not in (NormalRV, StudentTRV) or observed.ndim != 1:
        return None
    *nu, mean, sigma = map(_bare, op.dist_params(distribution.owner))
    if mean.owner is None or not isinstance(mean.owner.op, NetworkFunction):
        return None
    x, x_scaling, y_scaling, hidden, output = mean.owner.inputs
    if not all(
        _is_centred_normal(model, rv) and children(model, rv) == [observed] for rv in (hidden, output)
    ):
        return None
    inputs = [
        _without_new_axis(x),
        x_scaling,
        y_scaling,
        model.rvs_to_values[observed],
        *_parameters(hidden),
        _parameters(output)[1],
        nu[0] if nu else as_tensor(np.inf),
        *map(_bare, factors),
    ]
    variance = _conjugate_variance(model, sigma) if own_variance else None
    if variance is None or variance in parents(model, inputs) or children(model, variance) != [observed]:
        variance, noise = None, [sigma, as_tensor(0.0), as_tensor(0.0)]
    else:
        noise = [as_tensor(1.0), *_parameters(variance)]
    if parents(model, noise + inputs) & {hidden, output}:
        return None
    return NetworkGraph(observed, hidden, output, variance, noise + inputs)


def _bare(variable: TensorVariable) -> TensorVariable:
    """Look through ``pm.Deterministic``, and through leading axes that only serve broadcasting."""
    while variable.owner is not None and (
        isinstance(op := variable.owner.op, ViewOp) or (isinstance(op, DimShuffle) and op.is_left_expand_dims)
    ):
        variable = variable.owner.inputs[0]
    return variable


def _without_new_axis(x: TensorVariable) -> TensorVariable:
    is_column = (
        x.owner is not None and isinstance(x.owner.op, DimShuffle) and x.owner.op.new_order == (0, "x")
    )
    return x.owner.inputs[0] if is_column and x.owner.inputs[0].ndim == 1 else x


def _parameters(rv: TensorVariable) -> list[TensorVariable]:
    return [_bare(parameter) for parameter in rv.owner.op.dist_params(rv.owner)]


def _is_centred_normal(model: pm.Model, rv: TensorVariable) -> bool:
    if (
        rv not in model.free_RVs
        or type(rv.owner.op) is not NormalRV
        or model.rvs_to_transforms[rv] is not None
    ):
        return False
    mean, _ = _parameters(rv)
    return isinstance(mean, Constant) and not mean.data.any()


def _conjugate_variance(model: pm.Model, sigma: TensorVariable) -> TensorVariable | None:
    if sigma.owner is None or not isinstance(getattr(sigma.owner.op, "scalar_op", None), Sqrt):
        return None
    variance = _bare(sigma.owner.inputs[0])
    if variance not in model.free_RVs or variance.ndim or type(variance.owner.op) is not InvGammaRV:
        return None
    return variance if isinstance(model.rvs_to_transforms[variance], LogTransform) else None
