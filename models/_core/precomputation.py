"""Do a log density's work on its data once, and again only when the data is set.

PyTensor folds constants, but repeats any work on ``pm.Data`` in every gradient. So when PyMC derives a log
density, each marked expression of data becomes a shared variable of its own, which follows its sources. The
model's graph holds only the mark, so copies of the model, and ``pm.do``, need no care.
"""

import itertools
from typing import Any, Self
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
from numpy.typing import NDArray
from pymc.logprob.rewriting import cleanup_ir_rewrites_db
from pytensor.compile import SharedVariable
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Constant, FunctionGraph, Variable, node_rewriter
from pytensor.graph.basic import clone_get_equiv, equal_computations
from pytensor.graph.traversal import graph_inputs
from pytensor.link.basic import Container
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.sharedvar import TensorSharedVariable

from .symbolic import on_numpy

# Other rewrites would take longer than the work itself.
_MODE = on_numpy("minimum_compile")
_FOLLOWERS: WeakKeyDictionary[Container, WeakSet["Linked"]] = WeakKeyDictionary()
# nutpie's JAX backend knows shared variables by their names.
_NUMBERS = itertools.count()


class Precomputed(TypeCastingOp):
    """The mark: an identity."""

    def make_node(self, expression: Variable) -> Apply:
        return Apply(self, [expression], [expression.type()])

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        return shapes

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        return cotangents


def precomputed(expression: TensorVariable) -> TensorVariable:
    """``expression``, which ``model.logp`` keeps as a C-ordered array if it depends on data alone."""
    return expression if expression.owner is None else Precomputed()(expression)


def data_value(expression: TensorVariable) -> NDArray | None:
    """An expression's current value. None if it has unknowns, or if its data's shapes do not agree."""
    return None if _sources(expression) is None else _evaluate(expression)


class Linked(Container):
    """Storage that refreshes its followers when it is set. A follower has an expression and its sources.

    Values are pushed, because compiled C reads a shared variable's storage without calling any Python.
    """

    expression: TensorVariable
    sources: tuple[Container, ...] = ()

    def __set__(self, value: Any) -> None:
        super().__set__(value)
        for follower in list(_FOLLOWERS.get(self, ())):
            follower.value = _evaluate(follower.expression)

    data = value = property(Container.__get__, __set__)

    def follow(self, expression: TensorVariable, sources: tuple[Container, ...]) -> Self:
        self.expression, self.sources = expression, sources
        for source in sources:
            source.__class__ = Linked
            _FOLLOWERS.setdefault(source, WeakSet()).add(self)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if self.sources:
            self.follow(self.expression, self.sources)


def _sources(expression: TensorVariable) -> tuple[Container, ...] | None:
    leaves = [leaf for leaf in graph_inputs([expression]) if not isinstance(leaf, Constant)]
    data = [
        leaf for leaf in leaves if isinstance(leaf, SharedVariable) and not isinstance(leaf.type, RandomType)
    ]
    return tuple(leaf.container for leaf in data) if len(data) == len(leaves) else None


def _evaluate(expression: TensorVariable) -> NDArray | None:
    try:
        with np.errstate(all="ignore"):
            return np.asarray(expression.eval(mode=_MODE), order="C")
    except (AssertionError, IndexError, TypeError, ValueError):
        # `pm.set_data` sets one variable at a time, and predicting needs only some of them.
        return None


@node_rewriter([Precomputed])
def _precompute(graph: FunctionGraph, node: Apply) -> list[Variable]:
    [expression] = node.inputs
    sources = _sources(expression)
    if sources is None:
        return [expression]
    known = _FOLLOWERS.get(sources[0], ()) if sources else ()
    storage = next((other for other in known if equal_computations([other.expression], [expression])), None)
    # Even a known follower is evaluated again, in case its data was changed in place.
    value = _evaluate(expression if storage is None else storage.expression)
    if value is None:
        return [expression]
    if not sources:
        return [expression.type.make_constant(value)]
    if storage is None:
        # Later rewrites change the graph in place.
        copy = clone_get_equiv([], [expression], copy_inputs=False, copy_orphans=False)[expression]
        storage = Linked(expression.type, [None]).follow(copy, sources)
    storage.value = value
    for follower in graph.inputs:
        if isinstance(follower, SharedVariable) and follower.container is storage:
            return [follower]
    name = f"precomputed_{next(_NUMBERS)}"
    follower = TensorSharedVariable(expression.type, None, None, container=storage, name=name)
    graph.add_input(follower)
    return [follower]


cleanup_ir_rewrites_db.register("bmc_ppl_precompute", _precompute, "cleanup")
