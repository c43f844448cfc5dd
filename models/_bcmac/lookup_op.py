"""Tile lookup inside a PyTensor graph, so that a model follows ``pm.set_data``.

A gradient is computed thousands of times on the same rows. So its graph gets a `Remembered` lookup, which
holds the tiles of the rows as they were when the gradient was built, and only checks that they still are.
They are held in shared variables, since constants would make PyTensor compile anew for each data set. The
model's own graph has none, since PyMC takes an unnamed shared variable for data that has changed.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.compile import SharedVariable, optdb
from pytensor.graph import Apply, Constant, FunctionGraph, Op, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.graph.traversal import graph_inputs
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.type import RandomType

from .lookup import activate
from .tiling import Tiling, as_inputs

# PyTensor's cache would otherwise outlive a change to the kernels.
VERSION = zlib.crc32(Path(__file__).read_bytes())
KINDS = ("f8", "f8", "u8", "i8", "f8", "f8", "i8", "i8", "i8", "i8")  # Of the arrays that `_pack` joins.
COLUMNS, VALUES = numba.int32[:, ::1], numba.float64[:, ::1]


def activations(tiling: Tiling, X: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """`Tiling.activations` of symbolic rows."""
    # The tiling is an input, not a property, so that one compiled lookup serves all tilings.
    return TileLookup()(X.astype("float64"), _pack(tiling))


def remembered(columns: TensorVariable, values: TensorVariable) -> list[TensorVariable]:
    """The same `activations`, worked out now if the rows are data that ``pm.set_data`` could change."""
    node = columns.owner
    if node is None or not isinstance(node.op, TileLookup) or [columns, values] != node.outputs:
        return [columns, values]
    X, packed = node.inputs
    roots = [root for root in graph_inputs([X]) if not isinstance(root, Constant)]
    if not roots or any(not isinstance(r, SharedVariable) or isinstance(r.type, RandomType) for r in roots):
        return [columns, values]
    rows = np.array(X.get_value() if X.owner is None else X.eval(mode="FAST_COMPILE"), order="C")
    tiles = (pytensor.shared(a, shape=(None, a.shape[1])) for a in look_up(rows, packed.data))
    return Remembered()(X, pytensor.shared(packed.data), pytensor.shared(rows), *tiles)


def _pack(tiling: Tiling) -> NDArray[np.int64]:
    """All that `activate` reads, as one vector: the spares, the arrays' lengths, and their bits."""
    arrays = (tiling.low, tiling.span, tiling.keys, *tiling.layout)
    return np.concatenate([[tiling.spares, *map(len, arrays)], *(a.view(np.int64) for a in arrays)])


def _unpack(packed: NDArray) -> tuple[NDArray, NDArray, tuple[NDArray, ...], NDArray, int]:
    parts = np.split(np.array(packed[1 + len(KINDS) :]), packed[1 : len(KINDS)].cumsum())
    low, span, keys, *layout = (part.view(kind) for part, kind in zip(parts, KINDS, strict=True))
    return low, span, tuple(layout), keys, int(packed[0])


def look_up(X: NDArray, packed: NDArray) -> tuple[NDArray, NDArray]:
    X = np.require(as_inputs(X), requirements=["C", "W"])
    low, span, layout, keys, spares = _unpack(packed)
    if X.shape[1] != len(low):
        raise ValueError(f"The tiling is over {len(low)} inputs, but `X` has {X.shape[1]}.")
    return activate(X, low, span, layout, keys, spares, len(keys))[:2]


class TileLookup(Op):
    """From rows and a packed tiling to each row's column and activation in each layer."""

    __props__ = ()

    def make_node(self, X: Any, packed: Any) -> Apply:
        X, packed = pt.as_tensor(X), pt.as_tensor(packed)
        shape = None, len(_unpack(packed.data)[2][-1])
        return Apply(self, [X, packed], [pt.tensor(dtype=kind, shape=shape) for kind in ("int32", "float64")])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0], outputs[1][0] = look_up(*inputs)

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        return [(shapes[0][0], node.outputs[0].type.shape[1])] * 2


class Remembered(Op):
    """`TileLookup` with three more inputs: some rows, and their columns and activations."""

    __props__ = ()
    view_map = {0: [3], 1: [4]}  # noqa: RUF012
    infer_shape = TileLookup.infer_shape

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [inputs[3].type(), inputs[4].type()])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        X, packed, rows, *held = inputs
        outputs[0][0], outputs[1][0] = held if np.array_equal(X, rows, equal_nan=True) else look_up(X, packed)


@register_funcify_default_op_cache_key(TileLookup)
def _compile_lookup(op: TileLookup, **_: Any) -> tuple[Callable[..., Any], int]:
    @numba_njit
    def lookup(X: NDArray, packed: NDArray) -> tuple[NDArray, NDArray]:
        # Through Python, or every graph would link the kernel and spend seconds on optimising it again.
        with numba.objmode(columns=COLUMNS, values=VALUES):
            columns, values = look_up(X, packed)
        return columns, values

    return lookup, VERSION


@register_funcify_default_op_cache_key(Remembered)
def _compile_remembered(op: Remembered, **_: Any) -> tuple[Callable[..., Any], int]:
    lookup, _version = _compile_lookup(TileLookup())

    @numba_njit
    def recall(X: NDArray, packed: NDArray, rows: NDArray, columns: NDArray, values: NDArray) -> Any:
        if X.shape == rows.shape:
            now, then, changes = X.ravel(), rows.ravel(), 0
            for i in range(len(now)):
                changes += (now[i] != then[i]) & ((now[i] == now[i]) | (then[i] == then[i]))
            if not changes:
                return columns, values
        return lookup(X, packed)

    return recall, VERSION


@node_rewriter([TileLookup])
def _share_the_gradients_lookup(fgraph: FunctionGraph, node: Apply) -> list[TensorVariable] | None:
    X, packed = node.inputs
    for client, _ in fgraph.clients[X]:
        held = client.inputs[1] if isinstance(client.op, Remembered) else None
        if isinstance(held, SharedVariable) and np.array_equal(held.get_value(borrow=True), packed.data):
            return client.outputs
    return None


optdb.register(
    "bmc_ppl_remembered_tiles", dfs_rewriter(_share_the_gradients_lookup), "fast_run", position=1.3
)
