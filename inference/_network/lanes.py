"""Explicit vectors for Numba: a run of an array's values that arithmetic treats as one number.

The network's matrices are too small for BLAS, and a compiler left to itself keeps their sums in memory.
LLVM maps these vectors to whatever registers the processor has, and ``cache=True`` works as usual.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, overload_attribute, register_model


class Lanes(types.Type):
    def __init__(self, dtype: types.Float, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


@overload_attribute(Lanes, "itemsize")
def _itemsize(lanes):  # type: ignore[no-untyped-def]
    size = lanes.dtype.bitwidth // 8
    return lambda lanes: size


def _address(context: Any, builder: Any, signature: Any, arguments: Any, lanes: Lanes) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = cgutils.unpack_tuple(builder, arguments[1])
    first = cgutils.get_item_pointer(context, builder, signature.args[0], array, index)
    return builder.bitcast(first, context.get_value_type(lanes).as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    """The ``count`` values, a constant, that start at ``array[index]``. Bounds are not checked."""
    if not isinstance(count, types.IntegerLiteral) or array.layout != "C":
        return None
    lanes = Lanes(array.dtype, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _address(context, builder, signature, arguments, lanes)
        return builder.load(pointer, align=1, typ=context.get_value_type(lanes))

    return lanes(array, types.UniTuple(types.intp, array.ndim), count), emit


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load`."""
    if array.dtype != lanes.dtype or array.layout != "C":
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, lanes), align=1)

    return types.void(array, types.UniTuple(types.intp, array.ndim), lanes), emit


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of a power of two of lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        [values] = arguments
        while half := values.type.count // 2:
            masks = (ir.VectorType(cgutils.int32_t, half)(list(range(i, i + half))) for i in (0, half))
            values = builder.fadd(*(builder.shuffle_vector(values, values, mask) for mask in masks))
        return builder.extract_element(values, cgutils.int32_t(0))

    return lanes.dtype(lanes), emit


def _define(function: Callable, instruction: Callable) -> None:
    """Give a function of two numbers its meaning for lanes. A plain number is rounded, and fills them all."""

    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        lanes = a if isinstance(a, Lanes) else b

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            def filled(number: Any) -> Any:
                empty = context.get_value_type(lanes)(ir.Undefined)
                first = builder.insert_element(empty, number, cgutils.int32_t(0))
                return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, lanes.count)(None))

            pairs = zip(arguments, signature.args, strict=True)
            return instruction(builder, *(value if kind == lanes else filled(value) for value, kind in pairs))

        return lanes(*(lanes if isinstance(kind, Lanes) else lanes.dtype for kind in (a, b))), emit

    @overload(function)
    def implement(a, b):  # type: ignore[no-untyped-def]
        if isinstance(a, Lanes) or isinstance(b, Lanes):
            return lambda a, b: apply(a, b)


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
# A NaN in the first argument stays NaN.
_define(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))
_define(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))
