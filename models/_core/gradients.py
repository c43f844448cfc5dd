"""Keep a gradient out of a term that cancels."""

from typing import Any

from pytensor.compile.ops import TypeCastingOp
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable


class StopGradient(TypeCastingOp):
    """PyTensor's own ``disconnected_grad`` is rewritten away before nutpie differentiates."""

    def make_node(self, value: Variable) -> Apply:
        return Apply(self, [value], [value.type()])

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        return shapes

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False]]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        return [disconnected_type()]


def stop_gradient(value: TensorVariable) -> TensorVariable:
    """For a term on which the result does not depend, such as the shift that keeps exponentials finite."""
    return StopGradient()(value)
