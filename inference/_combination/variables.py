"""Tell whether a variable of a model is one that the kernels can update."""

from typing import Any

import pymc as pm
from pymc.distributions.multivariate import ZeroSumNormalRV
from pytensor.compile.ops import view_op
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import DirichletRV, HalfNormalRV, LogNormalRV, NormalRV

# Another transform, such as an ordering or an interval, may cut the prior's support.
TRANSFORMS: dict[type, tuple[str | None, ...]] = {
    DirichletRV: ("simplex", "point"),
    HalfNormalRV: ("log",),
    LogNormalRV: ("log",),
    NormalRV: (None,),
    ZeroSumNormalRV: ("zerosum",),
}


def is_free(model: pm.Model, variable: Any, distribution: type) -> bool:
    """Whether it is a free variable with this distribution, under that distribution's usual transform."""
    return (
        variable in model.free_RVs
        and isinstance(variable.owner.op, distribution)
        and ((transform := model.rvs_to_transforms[variable]) and getattr(transform, "name", ""))
        in TRANSFORMS[distribution]
    )


def unviewed(variable: TensorVariable) -> TensorVariable:
    """The expression that a deterministic names."""
    while variable.owner is not None and variable.owner.op == view_op:
        variable = variable.owner.inputs[0]
    return variable
