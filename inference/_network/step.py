"""The network's kernel as a step of ``pm.sample``."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pymc.blocking import PointType, StatsType
from pymc.step_methods.compound import BlockedStep, StepMethodState
from pymc.util import get_random_generator

from bmc_ppl.inference._bagging import find_row_counts
from bmc_ppl.inference._core import Inputs, one_blas_thread

from .algebra import Target
from .chain import Chain
from .graph import NetworkGraph, find_network
from .kernel import State
from .problem import Problem

# PyMC spends longer on storing a draw than a cycle over this many rows x nodes takes.
CHEAP_ACTIVATIONS = 6000
MAX_CYCLES_A_DRAW = 2


class NetworkStep(BlockedStep):
    """Sample a `network` inside ``pm.sample``, beside any steps on the model's other variables.

    A cycle is Gibbs for the noise variance, Metropolis for each hidden node, a Hamiltonian
    move of all the nodes, and Gibbs for the output weights. Row weights and a `bagged` model's counts are
    honoured, as are your own variables for the noise scale, ``nu`` and the priors' scales.

    On small data a draw is the last of two cycles. In a bagged model it is always one, so that
    ``BootstrapStep(cycles=1)`` is Lee's algorithm.

    Hidden nodes swap roles, so PyMC's R-hat of the weights means nothing. Judge the fitted curve.

    Parameters
    ----------
    vars
        Needed only when the model has several networks: one network's hidden and output weights, and its
        noise variance unless another step is to have that.
    model
        Default: the model of the enclosing ``with`` block.
    rng
        Only for use outside ``pm.sample``, which seeds each chain itself.

    Raises
    ------
    ValueError
        Unless the network is the mean of one Normal or Student-t observed variable, and no other term of the
        model reads it. Leave such a model to NUTS.

    Examples
    --------
    >>> from bmc_ppl.models import network
    >>> x = np.linspace(0, 3, 40)
    >>> with pm.Model():
    ...     curve = network("f", x, np.sin(x), hidden=5)
    ...     trace = pm.sample(100, tune=100, step=NetworkStep(), chains=1, quiet=True)
    >>> trace.posterior["f_hidden"].shape
    (1, 100, 5, 2)
    """

    name = "network"
    stats_dtypes_shapes: ClassVar[dict] = {
        "node_acceptance": (np.float64, []),
        "trajectory_acceptance": (np.float64, []),
    }
    _state_class = StepMethodState

    def __new__(cls, vars: Any = None, **kwargs: Any) -> "NetworkStep":
        # PyMC's own default for `vars` does not survive an explicit None.
        return super().__new__(cls, *([] if vars is None else [vars]), **kwargs)

    def __init__(
        self, vars: Any = None, *, model: pm.Model | None = None, rng: Any = None, blocked: bool = True
    ) -> None:
        model = pm.modelcontext(model)
        graph = _choose_network(model, vars)
        self.vars = [model.rvs_to_values[variable] for variable in graph.variables]
        self._inputs = Inputs(model, graph.inputs)
        self._most_cycles = MAX_CYCLES_A_DRAW if find_row_counts(model) is None else 1
        self.setup_chain(get_random_generator(rng), tune=0, draws=0)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self._tune = tune
        self._chain: Chain | None = None
        self._seen: list[tuple] = []

    def _posterior_at(self, point: PointType) -> tuple[Problem, Target]:
        """Rebuilt only when an input has changed, which data can do in place."""
        arrays = self._inputs(point)
        seen = [(array.shape, array.dtype, array.tobytes()) for array in map(np.asarray, arrays)]
        if seen != self._seen:
            problem = Problem.from_arrays(arrays)
            self._posterior, self._seen = (problem, problem.target()), seen
        return self._posterior

    @one_blas_thread()
    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        problem, target = self._posterior_at(point)
        hidden, output, *log_variance = (np.array(point[v.name], dtype=float, order="C") for v in self.vars)
        variance = np.exp(log_variance) / problem.y_scaling[1] ** 2 if log_variance else np.ones(1)
        if self._chain is None:
            self._cycles = min(
                max(1, CHEAP_ACTIVATIONS // (len(problem.x) * len(hidden) or 1)), self._most_cycles
            )
            self._chain = Chain(self.rng, self._tune * self._cycles)
        record = self._chain.advance(target, State(hidden, output, variance), self._cycles)
        values, stats = problem.read(record[-1])
        values[2:] = [np.log(value) for value in values[2:]]
        moved = {v.name: np.asarray(value, dtype=v.dtype) for v, value in zip(self.vars, values, strict=True)}
        return {**point, **moved}, [stats]


def _choose_network(model: pm.Model, variables: Any) -> NetworkGraph:
    found = [graph for rv in model.observed_RVs if (graph := find_network(model, rv))]
    if not found:
        raise ValueError(
            "NetworkStep needs a network that is the mean of one Normal or Student-t observed variable, and "
            "that no other term of the model reads. Leave this model to NUTS."
        )
    if variables is None and len(found) == 1:
        return found[0]
    given = variables if isinstance(variables, list | tuple) else [variables]
    wanted = {model.values_to_rvs.get(variable, variable) for variable in given}
    for graph in found:
        for choice in (graph, find_network(model, graph.observed, own_variance=False)):
            if choice is not None and set(choice.variables) == wanted:
                return choice
    choices = " or ".join(str(graph.variables) for graph in found)
    raise ValueError(f"Give NetworkStep the variables of one network that it can sample: {choices}.")
