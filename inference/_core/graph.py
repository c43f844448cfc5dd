"""What a kernel needs to know of a model, read from its graph so that no edit to the model goes unseen."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pytensor.compile import Mode, SharedVariable
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors, walk
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape


class RandomValueError(ValueError):
    """What a kernel took for data would differ each time that it is read."""


def parents(model: pm.Model, expressions: Iterable[TensorVariable]) -> set[TensorVariable]:
    """The model's random variables that the expressions are, or read directly."""
    random = set(model.basic_RVs)
    return random.intersection(ancestors(expressions, blockers=random))


def children(model: pm.Model, variable: TensorVariable) -> list[TensorVariable]:
    """The random variables and potentials whose log density reads ``variable``."""
    found = [rv for rv in model.basic_RVs if variable in parents(model, rv.owner.inputs)]
    return found + [term for term in model.potentials if variable in parents(model, [term])]


def current_value(expression: TensorVariable) -> NDArray:
    """Evaluate an expression of data alone, without compiling. Do not write to the result."""
    if isinstance(expression, SharedVariable):
        return expression.get_value(borrow=True)
    if isinstance(expression, Constant):
        return expression.data
    if any(isinstance(variable.type, RandomType) for variable in walk([expression], _value_inputs)):
        raise RandomValueError(
            f"{expression} is random, but is not computed from this model's own variables. It may be a "
            "`pm.Minibatch`, an unnamed `.dist()`, or a variable of another model."
        )
    return np.asarray(expression.eval(mode=Mode(linker="py", optimizer=None)))


def _value_inputs(variable: Variable) -> list[Variable]:
    """A random variable's shape is not random."""
    return [] if variable.owner is None or isinstance(variable.owner.op, Shape) else variable.owner.inputs


class Inputs:
    """A kernel's inputs, as arrays, at the point that the other steps have reached.

    Data is read anew on each call, so ``pm.set_data`` is honoured. Only expressions of other
    random variables are compiled; ``varies`` says which those are.
    """

    def __init__(self, model: pm.Model, expressions: Sequence[TensorVariable]) -> None:
        self.expressions = list(expressions)
        self.varies = [bool(parents(model, [expression])) for expression in expressions]
        varying = [e for e, varies in zip(expressions, self.varies, strict=True) if varies]
        self._function = None
        if varying:
            outputs = model.replace_rvs_by_values(varying)
            needed = set(ancestors(outputs))
            self._names = [value.name for value in model.value_vars if value in needed]
            inputs = [value for value in model.value_vars if value in needed]
            self._function = model.compile_fn(outputs, inputs=inputs, point_fn=False)

    def __call__(self, point: Mapping[str, NDArray]) -> list[NDArray]:
        computed = iter(self._function(*(point[name] for name in self._names)) if self._function else ())
        return [
            next(computed) if varies else current_value(expression)
            for expression, varies in zip(self.expressions, self.varies, strict=True)
        ]
