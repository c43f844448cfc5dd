"""A log likelihood in two forms: by row for ``az.loo``, and as a total for samplers."""

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.compile.builders import OpFromGraph
from pytensor.gradient import disconnected_grad
from pytensor.graph import Apply, FunctionGraph, Variable, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.tensor import TensorVariable
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize

# `az.loo` raises on a row whose log likelihood is the same in every draw.
TIE_BREAK = np.float64(1e-10)


class Pointwise(OpFromGraph):
    """Inputs: each row's log likelihood, a quantity that moves between draws, and the total."""


def pointwise(
    logp: TensorVariable, moving: TensorVariable, total: TensorVariable | None = None
) -> TensorVariable:
    """``logp`` plus a trace of ``moving``, which keeps a row's draws apart.

    A sum of the result compiles to ``total``, by default ``logp.sum()``. So the trace costs a sampler nothing
    and leaves the posterior exact, and a likelihood may give a quicker way to its total.
    """
    outer = [logp, moving, logp.sum() if total is None else total]
    inner = [variable.type() for variable in outer]
    untied = inner[0] + TIE_BREAK * disconnected_grad(inner[1])
    return Pointwise(inner, [untied], inline=True, on_unused_input="ignore")(*outer)


def exact_and_moving(logp: TensorVariable) -> tuple[TensorVariable, TensorVariable | None]:
    """Undo `pointwise`, if it made ``logp``."""
    made = logp.owner is not None and isinstance(logp.owner.op, Pointwise)
    return (logp.owner.inputs[0], logp.owner.inputs[1]) if made else (logp, None)


@register_canonicalize
@node_rewriter([Sum])
def _use_total(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """Samplers canonicalise before they differentiate, so the gradient is the total's too."""
    rows, [total] = node.inputs[0].owner, node.outputs
    if total.ndim or rows is None or not isinstance(rows.op, Pointwise):
        return None
    return [pt.cast(rows.inputs[2], total.dtype)]


# Before the op is inlined.
optdb.register("bmc_ppl_use_total", dfs_rewriter(_use_total), "fast_run", "fast_compile", position=-0.02)
