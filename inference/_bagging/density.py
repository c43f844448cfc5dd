"""Any differentiable bagged model as one compiled function, which its chains share."""

import threading
from collections.abc import Callable
from functools import cached_property, lru_cache

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numba import njit
from pymc.blocking import DictToArrayBijection, PointType
from pymc.pytensorf import compile, join_nonshared_inputs, rewrite_pregrad
from pytensor.compile import Function, SharedVariable
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor import TensorVariable

from bmc_ppl.inference._core import DENSITY, Density, Vector

# PyTensor changes global flags as it links, and a Dask worker has several threads.
_LINKING = threading.Lock()


class ModelDensity:
    """The log density and its gradient, as a function of (position, counts, data).

    The model's ``pm.Data`` travel in one vector. That gives every model the same signature, and lets new
    data of the same shape use PyTensor's cached machine code.
    """

    def __init__(self, model: pm.Model, counts: TensorVariable, start: PointType) -> None:
        terms = [term for term in model.basic_RVs + model.potentials if term is not counts]
        log_density, rows, data = model.logp(terms), pt.dvector("counts"), pt.dvector("data")
        replacements, self.data = _pack(log_density, data)
        replacements[model.rvs_to_values[counts]] = rows
        log_density = rewrite_pregrad(_replace(log_density, replacements))
        variables = [value for value in model.value_vars if value.name in start]
        gradients = pt.grad(log_density, variables, disconnected_inputs="ignore")
        output = pt.concatenate([part.ravel().astype("float64") for part in (log_density, *gradients)])
        [output], joined = join_nonshared_inputs(start, [output], variables)
        position = pt.tensor("position", dtype="float64", shape=DictToArrayBijection.map(start).data.shape)
        output = _replace(output, {joined: position.astype(joined.dtype)})
        with model:
            self._function = compile([position, rows, data], [output], mode="NUMBA", on_unused_input="ignore")
        self.pointer = _link(self._function)

    def __getstate__(self) -> dict:
        return {"_pickled": self._pickled, "data": self.data}

    @cached_property
    def _pickled(self) -> bytes:
        return cloudpickle.dumps(self._function)

    @cached_property
    def pointer(self) -> Density:
        """The function as Numba calls it. A worker links it once, however many times the chains return."""
        with _LINKING:
            return _unpickle(self._pickled)

    def is_finite(self, position: Vector, counts: Vector) -> bool:
        return bool(np.isfinite(self.pointer(position, counts, self.data)[0]).all())


def _link(function: Function) -> Density:
    jitted: Callable = function.vm.jit_fn

    def density(position: Vector, counts: Vector, data: Vector) -> tuple[Vector]:
        return jitted(position, counts, data)

    # It is the model's code, linked in every process, and no kernel for `announcing_compiles` to announce.
    density.__module__ = Function.__module__
    return njit(DENSITY)(density)


@lru_cache(maxsize=1)
def _unpickle(pickled: bytes) -> Density:
    return _link(cloudpickle.loads(pickled))


def _replace(graph: TensorVariable, replacements: dict) -> TensorVariable:
    return clone_replace(graph, {old: old.type.filter_variable(new) for old, new in replacements.items()})


def _pack(graph: TensorVariable, data: TensorVariable) -> tuple[dict, Vector]:
    """Stand-ins for the graph's shared variables, and the value of ``data`` that they are cut from.

    Scalars (which may be shapes), sparse matrices and integers too long for a float become constants.
    """
    replacements, pieces, offset = {}, [np.empty(0)], 0
    for shared in graph_inputs([graph]):
        if not isinstance(shared, SharedVariable):
            continue
        value = shared.get_value(borrow=True)
        dense = isinstance(value, np.ndarray) and value.ndim > 0
        if dense and (value.dtype.kind == "f" or np.abs(value).max(initial=0) < 2**53):
            replacements[shared] = (
                data[offset : offset + value.size].reshape(value.shape).astype(shared.dtype)
            )
            pieces.append(value.ravel())
            offset += value.size
        else:
            replacements[shared] = shared.type.make_constant(value)
    return replacements, np.concatenate(pieces, dtype=np.float64)
