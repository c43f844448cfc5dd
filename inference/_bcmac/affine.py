"""Split a graph into an offset and a part that is linear in one variable."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph import Op, Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from bmc_ppl.models._bcmac import TileSum

ADDITIVE = (ps.Add, ps.Sub, ps.Neg, ps.Identity, ViewOp)
ROW_BY_ROW = (*ADDITIVE, ps.Mul, ps.TrueDiv)
LINEAR_IN_ANY_ONE = (ps.Mul, Dot)
SELECTIONS = (DimShuffle, Subtensor, AdvancedSubtensor, Reshape, SpecifyShape, Alloc)
LINEAR_IN_FIRST = (*SELECTIONS, ps.TrueDiv, Sum, TileSum)

type Parts = tuple[TensorVariable, TensorVariable]


class NotLinearGaussianError(ValueError):
    """The weights' conditional posterior is not known to be normal."""


def split(
    expression: TensorVariable,
    weights: TensorVariable,
    source: TensorVariable,
    stand_ins: Parts,
    random: set[TensorVariable],
    zeros: Mapping[TensorVariable, TensorVariable],
) -> Parts:
    """The expression at ``source = stand_ins[0]``, and its linear part at ``source = stand_ins[1]``.

    ``source`` is the weights, or a node through which alone they must act, row by row.
    ``random`` holds the model's variables, whose own inputs do not count. ``zeros`` stand in for other
    variables wherever the linear part needs only their shape.
    """

    @cache
    def parts(variable: Variable) -> Parts | None:
        if variable is source:
            return stand_ins
        if variable is weights:
            raise NotLinearGaussianError("the weights act by more than one path")
        if variable.owner is None or variable in random or isinstance(variable.owner.op, Shape | Shape_i):
            return None
        op, inputs = variable.owner.op, variable.owner.inputs
        found = {place: part for place, given in enumerate(inputs) if (part := parts(given))}
        if not found:
            return None
        core = _core(op)
        if not getattr(variable, "dtype", "").startswith("float"):
            raise NotLinearGaussianError(f"they pass through {op}, whose result is not a real number")
        if isinstance(core, ps.Cast):
            # The kernels work in double precision throughout.
            return found[0]
        additive = isinstance(core, ADDITIVE)
        first = isinstance(core, LINEAR_IN_FIRST) or (isinstance(core, CumOp) and core.mode == "add")
        linear = additive or (isinstance(core, LINEAR_IN_ANY_ONE) and len(found) == 1)
        linear = linear or (first and list(found) == [0])
        if not linear or (source is not weights and not isinstance(core, ROW_BY_ROW)):
            raise NotLinearGaussianError(f"they pass through {op}, which is not known to be linear in them")
        offsets = [found[place][0] if place in found else given for place, given in enumerate(inputs)]
        others = [
            _zero(given, variable, [inputs[p] for p in found], zeros) if additive else given
            for given in inputs
        ]
        return op(*offsets), op(*(found[p][1] if p in found else other for p, other in enumerate(others)))

    if (result := parts(expression)) is None:
        raise NotLinearGaussianError("they do not enter its mean")
    return result


def find_gather(expression: TensorVariable, weights: TensorVariable) -> tuple[TensorVariable, ...] | None:
    """A node ``(weights[columns] * values).sum(axis=1)``, which is a sparse basis, with its two matrices."""
    for node in ancestors([expression], blockers=[weights]):
        if node.owner and isinstance(node.owner.op, TileSum) and node.owner.inputs[0] is weights:
            return node, *node.owner.inputs[1:3]
        if not (is_op(node, Sum) and node.ndim == 1 and node.owner.op.axis == (1,)):
            continue
        product = node.owner.inputs[0]
        if not (is_op(product, ps.Mul) and len(product.owner.inputs) == 2):
            continue
        picked, values = product.owner.inputs
        if is_op(picked, AdvancedSubtensor) and picked.owner.inputs[0] is weights and picked.ndim == 2:
            columns = picked.owner.inputs[-1]
            whole_numbers = (
                len(picked.owner.inputs) == 2 and columns.ndim == 2 and columns.dtype.startswith("int")
            )
            if whole_numbers and weights not in ancestors([columns, values]):
                return node, columns, values
    return None


def _zero(
    addend: TensorVariable, total: TensorVariable, linear: list[TensorVariable], zeros: Mapping
) -> TensorVariable:
    """A zero in place of an addend. It reads the addend only if the sum takes its shape from there."""
    if any(term.type.broadcastable == total.type.broadcastable for term in linear):
        return pt.constant(0.0)
    return pt.zeros_like(with_zeros(addend, zeros))


def with_zeros(expression: TensorVariable, zeros: Mapping[TensorVariable, TensorVariable]) -> TensorVariable:
    if expression in zeros or not zeros:
        return zeros.get(expression, expression)
    return graph_replace(expression, dict(zeros), strict=False)


def _core(op: Op) -> Op:
    if isinstance(op, Elemwise):
        return op.scalar_op
    return op.core_op if isinstance(op, Blockwise) else op


def is_op(variable: Variable, kind: Any) -> bool:
    return variable.owner is not None and isinstance(_core(variable.owner.op), kind)
