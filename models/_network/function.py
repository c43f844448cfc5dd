"""The network as one op. Its inner graph defines it for every backend, and Numba runs `kernels` instead."""

from collections.abc import Callable
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.compile import Mode
from pytensor.compile.builders import FinalizedOpFromGraph, SymbolicOp
from pytensor.gradient import grad_not_implemented
from pytensor.graph import Apply
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key
from pytensor.tensor import TensorVariable

from . import kernels


def _layers(x: Any, x_scaling: Any, hidden: Any) -> tuple[TensorVariable, TensorVariable]:
    centre, factor, low, high = (x_scaling[line] for line in range(4))
    scaled = (pt.minimum(pt.maximum(x, low), high) - centre) * factor
    return scaled, pt.sigmoid(hidden[:, 0, None] + pt.dot(hidden[:, 1:], scaled.T)) - 0.5


class _Unoptimised(SymbolicOp, FinalizedOpFromGraph):
    """No time goes on rewriting or compiling an inner graph, which Numba does not use."""

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        for output, value in zip(outputs, _in_numpy(self)(*inputs), strict=True):
            output[0] = value


@lru_cache(maxsize=16)
def _in_numpy(op: _Unoptimised) -> Callable[..., Any]:
    inputs = [kind() for kind in op.input_types]
    mode = Mode(linker="py", optimizer=None)
    return pytensor.function(inputs, op.build_inner_graph(*inputs), mode=mode, on_unused_input="ignore")


class NetworkFunction(_Unoptimised):
    """The network's value at each row. Samplers know the network by this op.

    Its inputs are the rows, the inputs' and the target's scalings, and the hidden and output weights.
    """

    __props__ = ()

    def build_inner_graph(self, *inputs: Any) -> list[TensorVariable]:
        x, x_scaling, y_scaling, hidden, output = inputs
        nodes = _layers(x, x_scaling, hidden)[1]
        return [(y_scaling[0] + y_scaling[1] * (output[0] + pt.dot(output[1:], nodes))).astype(hidden.dtype)]

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        return [shapes[0][:1]]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[TensorVariable]:
        x, x_scaling, _, hidden, _ = inputs
        # Most models need no gradient by the inputs, and PyTensor then drops the second call.
        by_hidden, by_output, _ = NetworkGradient()(*inputs, *cotangents, pt.zeros(0, "bool"))
        by_node = NetworkGradient()(*inputs, *cotangents, pt.zeros(x.shape[0], "bool"))[2]
        inside = (x >= x_scaling[2]) & (x <= x_scaling[3])
        by_x = pt.dot(by_node.T, hidden[:, 1:]) * x_scaling[1] * inside
        by_scalings = [grad_not_implemented(self, place, inputs[place]) for place in (1, 2)]
        return [by_x, *by_scalings, by_hidden, by_output]


class NetworkGradient(_Unoptimised):
    """`kernels.backward`, keeping all the rows or none."""

    __props__ = ()

    def build_inner_graph(self, *inputs: Any) -> list[TensorVariable]:
        x, x_scaling, y_scaling, hidden, output, by_curve, kept_rows = inputs
        (scaled, nodes), pull = _layers(x, x_scaling, hidden), y_scaling[1] * by_curve
        by_node = output[1:, None] * pull * (0.25 - nodes * nodes)
        by_hidden = pt.concatenate([by_node.sum(axis=1)[:, None], pt.dot(by_node, scaled)], axis=1)
        kept = by_node[:, :0] if kept_rows.type.shape == (0,) else by_node
        by_output = pt.concatenate([pull.sum()[None], pt.dot(nodes, pull)])
        return [by_hidden.astype(hidden.dtype), by_output.astype(output.dtype), kept.astype("float64")]

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        return [shapes[3], shapes[4], (shapes[3][0], shapes[-1][0])]


@register_funcify_and_cache_key(NetworkFunction)
@register_funcify_and_cache_key(NetworkGradient)
def _kernel(op: NetworkFunction | NetworkGradient, **_: Any) -> tuple[Callable[..., Any], str]:
    kernel = kernels.forward if isinstance(op, NetworkFunction) else kernels.backward
    # PyTensor's cache would otherwise outlive a change to the kernels.
    return kernel, sha256(kernel.__name__.encode() + Path(kernels.__file__).read_bytes()).hexdigest()
