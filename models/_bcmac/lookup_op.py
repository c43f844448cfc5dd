"""Tile lookup inside a PyTensor graph, so that a model follows ``pm.set_data``."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor import TensorVariable

from .lookup import activate
from .tiling import Tiling


def activations(tiling: Tiling, X: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """`Tiling.activations` of a symbolic matrix."""
    X = pt.specify_shape(X.astype("float64"), (None, len(tiling.low)))
    # The tiling is an input, not a property, so that one compiled lookup serves all tilings.
    return TileLookup()(X, tiling.low, tiling.span, tiling.keys, np.array([tiling.spares]), *tiling.layout)


def _look_up(X, low, span, keys, spares, a, b, c, d, e, f, g):  # type: ignore[no-untyped-def]
    # Copies have the array types that `activate` is already compiled for.
    layout = (a.copy(), b.copy(), c.copy(), d.copy(), e.copy(), f.copy(), g.copy())
    return activate(X.copy(), low.copy(), span.copy(), layout, keys.copy(), spares[0], len(keys))[:2]


class TileLookup(Op):
    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        outputs = [pt.matrix(dtype="int32"), pt.matrix(dtype="float64")]
        return Apply(self, [pt.as_tensor(value) for value in inputs], outputs)

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0], outputs[1][0] = _look_up(*inputs)

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        return [(shapes[0][0], shapes[-1][0])] * 2


@register_funcify_default_op_cache_key(TileLookup)
def _compile_lookup(op: TileLookup, **_: Any) -> tuple[Callable[..., Any], int]:
    # PyTensor's cache would otherwise outlive a change to the kernel.
    return numba_njit(_look_up), zlib.crc32(Path(activate.py_func.__code__.co_filename).read_bytes())
