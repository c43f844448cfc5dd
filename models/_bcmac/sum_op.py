"""The product of a sparse basis and its weights, ``(weights[columns] * values).sum(axis=1)``, in one pass.

PyTensor's own indexing and its gradient would each write arrays of rows x layers.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.compile import optdb
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, FunctionGraph, Op, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor import TensorVariable

from .lookup_op import Remembered, TileLookup, look_up, remembered

VERSION = zlib.crc32(Path(__file__).read_bytes())


class TileSum(Op):
    """``H @ weights``, from the weights, a tiling's `activations` and its size. Only the weights may vary."""

    __props__ = ()
    gufunc_signature = "(w),(r,l),(r,l),()->(r)"

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, [pt.as_tensor(value) for value in inputs], [pt.dvector()])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        weights, columns, values, _ = inputs
        outputs[0][0] = np.einsum("ij,ij->i", weights[columns], values)

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        return [shapes[1][:1]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[place == 0] for place in range(len(node.inputs))]

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        weights, columns, values, size = inputs
        spread = TileSpread()(cotangents[0], *remembered(columns, values), size)
        return [spread.astype(weights.dtype), *(disconnected_type() for _ in range(3))]


class TileSpread(Op):
    """The transposed product, ``H.T @ rows``."""

    __props__ = ()
    make_node, connection_pattern = TileSum.make_node, TileSum.connection_pattern

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        rows, columns, values, size = inputs
        outputs[0][0] = np.bincount(columns.ravel(), (rows[:, None] * values).ravel(), size).astype(float)

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        return [(node.inputs[3],)]

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [TileSum()(cotangents[0], *inputs[1:]), *(disconnected_type() for _ in range(3))]


# A tiling's columns are all below its size. Unsigned indices spare Numba its check for negative ones.
@register_funcify_default_op_cache_key(TileSum)
def _compile_sum(op: TileSum, **_: Any) -> tuple[Callable[..., Any], int]:
    @numba_njit
    def tile_sum(weights: NDArray, columns: NDArray, values: NDArray, size: NDArray) -> NDArray:
        if len(weights) != size.item():
            raise ValueError("There must be one weight for each tile.")
        sums = np.empty(len(columns))
        for row in range(len(columns)):
            total = 0.0
            for layer in range(columns.shape[1]):
                total += weights[np.uint32(columns[row, layer])] * values[row, layer]
            sums[row] = total
        return sums

    return tile_sum, VERSION


@register_funcify_default_op_cache_key(TileSpread)
def _compile_spread(op: TileSpread, **_: Any) -> tuple[Callable[..., Any], int]:
    @numba_njit
    def tile_spread(rows: NDArray, columns: NDArray, values: NDArray, size: NDArray) -> NDArray:
        if len(rows) != len(columns):
            raise ValueError("The gradient and the inputs have different numbers of rows.")
        sums = np.zeros(size.item())
        for row in range(len(columns)):
            share = rows[row]
            for layer in range(columns.shape[1]):
                sums[np.uint32(columns[row, layer])] += share * values[row, layer]
        return sums

    return tile_spread, VERSION


@node_rewriter([TileSum, TileSpread])
def _for_jax(fgraph: FunctionGraph, node: Apply) -> list[TensorVariable]:
    """Plain indexing, which JAX fuses and differentiates itself."""
    # JAX is optional and slow to import, so the lookup is only registered once a graph is on its way there.
    from pytensor.link.jax.dispatch import jax_funcify

    for kind in (TileLookup, Remembered):
        jax_funcify.register(kind, _jax_lookup)
    vector, columns, values, size = node.inputs
    if isinstance(node.op, TileSum):
        return [(vector[columns] * values).sum(axis=1)]
    return [pt.zeros([size], "float64")[columns].inc(vector[:, None] * values)]


def _jax_lookup(op: Op, node: Apply, **_: Any) -> Callable[..., Any]:
    """For rows that are not constants. PyMC's JAX samplers make them so, and the lookup is folded away."""
    import jax

    def lookup(X: Any, packed: Any, *_: Any) -> Any:
        shapes = tuple(jax.ShapeDtypeStruct((len(X), out.type.shape[1]), out.dtype) for out in node.outputs)
        return jax.pure_callback(lambda *given: look_up(*map(np.asarray, given)), shapes, X, packed)

    return lookup


optdb.register("bmc_ppl_tiles_for_jax", dfs_rewriter(_for_jax), "jax", position=0.7)
