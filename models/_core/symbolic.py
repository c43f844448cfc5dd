"""Take the user's own variables, from ``pymc`` or ``pymc.dims``, as a builder's inputs.

A builder works on plain tensors inside, and registers plain variables. It returns a ``pymc.dims`` variable
if any of its arguments was one, and a plain tensor otherwise, so its result mixes with what it was given.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from numpy.typing import NDArray
from pymc.data import MinibatchIndexRV, MinibatchOp
from pytensor.compile import Mode, SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.graph import Apply, Constant, FunctionGraph, Variable, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RNGConsumerOp


@node_rewriter([OpFromGraph])
def _inline(graph: FunctionGraph, node: Apply) -> list[Variable]:
    """Numba would compile the inner graph of an op such as a softmax, whatever the outer mode."""
    return inline_ofg_node(node)


def on_numpy(rewrites: str) -> Mode:
    """A mode that compiles nothing. It stabilises, which a user's log-sum-exp may rely on."""
    mode = Mode("py", rewrites).including("lower_xtensor", "stabilize")
    return mode.register((dfs_rewriter(_inline), 2))


UNCOMPILED = on_numpy("fast_compile")


def is_labelled(value: Any) -> bool:
    """Whether this is a ``pymc.dims`` variable. Their class is not imported, since that is slow."""
    return isinstance(value, Variable) and hasattr(value.type, "dims")


def plain(name: str, value: Any, order: Sequence[Any] = (...,)) -> Any:
    """The argument ``name``, with a ``pymc.dims`` variable turned into a tensor. Arrays pass through.

    ``order`` transposes such a variable first: dimensions that it lacks are skipped, and ``...`` stands for
    the rest. An expression of a random variable that is not the model's raises, as it does in PyMC.
    """
    if not isinstance(value, Variable):
        return value
    known = pm.modelcontext(None).root.basic_RVs
    nodes = {variable.owner for variable in known}
    for variable in ancestors([value], blockers=known):
        op = variable.owner and variable.owner not in nodes and variable.owner.op
        if isinstance(op, RNGConsumerOp) and not isinstance(op, MinibatchIndexRV):
            raise ValueError(
                f"`{name}` depends on a random variable, {variable.name or op}, that is not in this model. "
                "Give it a name here, as in `pm.Gamma('a', 1, 1)`, in place of `.dist` or another model's."
            )
    if not is_labelled(value):
        return value
    labelled: Any = value
    return labelled.transpose(*(dim for dim in order if dim is ... or dim in labelled.dims)).values


def dimension_names(value: Any) -> tuple[str | None, ...]:
    """The dimensions of a ``pymc.dims`` variable, or of a model's named variable. None where unknown."""
    if is_labelled(value):
        return tuple(value.dims)
    if not isinstance(value, Variable):
        return (None,) * np.ndim(value)
    model, unknown = pm.modelcontext(None).root, (None,) * value.type.ndim
    named = value.name is not None and model.named_vars.get(value.name) is value
    return tuple(model.named_vars_to_dims.get(value.name, unknown)) if named else unknown


def is_random(value: Any) -> bool:
    """Whether this depends on a random variable of the model, and not on data alone."""
    known = set(pm.modelcontext(None).root.basic_RVs)
    return isinstance(value, Variable) and not known.isdisjoint(ancestors([value], blockers=known))


def refuse_minibatches(arguments: Mapping[str, Variable]) -> None:
    for name, value in arguments.items():
        if any(isinstance(part.owner and part.owner.op, MinibatchOp) for part in ancestors([value])):
            raise ValueError(
                f"`{name}` reads a `pm.Minibatch`, but the likelihood would count one batch as all the rows. "
                "Give all the rows."
            )


def typical_values(*values: Any) -> list[Any]:
    """Each variable as an array, at the data's current values and the model's initial point.

    That gives its shape too. Anything else passes through. Numba compiles nothing, and one call for all of a
    builder's arguments is cheaper than one for each. Do not write to the results.
    """
    model = pm.modelcontext(None).root
    expressions = [value for value in values if isinstance(value, Variable) and value.owner is not None]
    found: dict[Variable, NDArray] = {}
    if expressions:
        point = model.initial_point(random_seed=0) if any(map(is_random, expressions)) else {}
        inputs = model.value_vars if point else []
        outputs = model.replace_rvs_by_values(expressions)
        function = pytensor.function(inputs, outputs, mode=UNCOMPILED, on_unused_input="ignore")
        with np.errstate(all="ignore"):
            found = dict(zip(expressions, function(**point), strict=True))

    def typical(value: Any) -> Any:
        if isinstance(value, SharedVariable):
            return value.get_value(borrow=True)
        if isinstance(value, Constant):
            return value.data
        return np.asarray(found[value]) if isinstance(value, Variable) else value

    return [typical(value) for value in values]


def like_inputs(result: TensorVariable, dims: Sequence[str], *arguments: Any) -> Any:
    """What a builder returns: ``result``, labelled with ``dims`` if an argument is from ``pymc.dims``."""
    if not any(map(is_labelled, arguments)):
        return result
    from pytensor.xtensor import as_xtensor

    return as_xtensor(result, dims=tuple(dims))
