"""Find a `Varying`'s weights, terms and priors in a model's graph."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.multivariate import ZeroSumNormalRV
from pytensor.graph.basic import equal_computations
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import DirichletRV, HalfNormalRV

from bmc_ppl.inference._core import Arrays, current_value, parents
from bmc_ppl.models._combination import Varying

from .gate import Effect, Gate, GateState
from .variables import is_free, unviewed


@dataclass(frozen=True)
class EffectTerm:
    """One term: coefficients that are ``standard``, times ``scale`` if there is one."""

    encoded: TensorVariable
    standard: TensorVariable
    scale: TensorVariable | None
    shown: list[str]  # the deterministics that are the coefficients

    @classmethod
    def find(cls, model: pm.Model, encoded: TensorVariable, coefficients: TensorVariable) -> Self | None:
        standard, scale = (product := unviewed(coefficients)), None
        if product.owner is not None and product.owner.op == pt.mul:
            scale, standard = _follow(product, 0, 0), _follow(product, 1)
            if not is_free(model, scale, HalfNormalRV) or scale.ndim:
                return None
            if not equal_computations([product], [scale * standard]):
                return None
        if not is_free(model, standard, ZeroSumNormalRV) or (standard.ndim, standard.owner.op.ndim_supp) != (
            2,
            1,
        ):
            return None
        if not all(standard.owner.inputs[2].type.broadcastable):
            return None
        shown = [named.name for named in model.deterministics if unviewed(named) is product]
        return cls(encoded, standard, scale, shown)

    @property
    def variables(self) -> list[TensorVariable]:
        return [self.standard] if self.scale is None else [self.scale, self.standard]

    def read(self, rows: int) -> Effect:
        """``pm.set_data`` goes round the builder's checks, and compiled code checks no bounds."""
        encoded = current_value(self.encoded)
        lines, sd = (current_value(value).item() for value in self.standard.owner.inputs[1:3])
        name = self.encoded.name or f"the input of {self.standard.name}"
        if len(encoded) != rows:
            raise ValueError(
                f"The predictions have {rows} rows, but `{name}` has {len(encoded)}: set both together."
            )
        if encoded.ndim == 1 and (encoded >= lines).any():
            raise ValueError(
                f"`{name}` must hold group positions under {lines}. Encode it with `Varying.data`."
            )
        if encoded.ndim == 2 and not (encoded.shape[1] == lines and np.isfinite(encoded).all()):
            raise ValueError(f"`{name}` must be {lines} finite numbers a row. Encode it with `Varying.data`.")
        scale_sd = 0.0 if self.scale is None else current_value(self.scale.owner.inputs[-1]).item()
        return Effect(encoded, lines, sd, scale_sd)


@dataclass(frozen=True)
class GateTerm:
    """The variables behind the (rows, members) weights that `Varying.build` returned.

    Examples
    --------
    >>> from bmc_ppl.models import combination
    >>> with pm.Model() as model:
    ...     _ = combination("w", np.zeros((3, 2)), varying={"site": list("aab")})
    >>> term = GateTerm.find(model, model["w_observed"].owner.inputs[3])
    >>> [variable.name for variable in term.variables]
    ['w', 'w_site_scale', 'w_site_standard']
    >>> term.read(rows=3).matrix.shape
    (3, 3)
    """

    weights: TensorVariable
    effects: list[EffectTerm]

    @classmethod
    def find(cls, model: pm.Model, row_weights: TensorVariable) -> Self | None:
        """None unless the graph is `Varying`'s own, and its inputs and priors are data.

        The caller checks that no other part of the model reads `variables`.
        """
        if (parts := _parts(row_weights)) is None:
            return None
        weights, inputs, coefficients = parts
        found = [EffectTerm.find(model, *pair) for pair in zip(inputs, coefficients, strict=True)]
        effects = [effect for effect in found if effect is not None]
        if len(effects) < len(found) or not is_free(model, weights, DirichletRV) or weights.ndim != 1:
            return None
        variables = cls(weights, effects).variables
        data = [*inputs, *(value for variable in variables for value in variable.owner.inputs)]
        if len(set(variables)) < len(variables) or parents(model, data):
            return None
        if any(current_value(e.scale.owner.inputs[-2]) != 0 for e in effects if e.scale is not None):
            return None
        effects.sort(key=lambda e: (-e.encoded.ndim, current_value(e.standard.owner.inputs[1]).item()))
        return cls(weights, effects)

    @property
    def variables(self) -> list[TensorVariable]:
        """The free variables that the gate's moves update."""
        return [self.weights, *(variable for effect in self.effects for variable in effect.variables)]

    @property
    def monitored(self) -> list[str]:
        """The names of the weights, the scales and the effects."""
        scales = [effect.scale.name for effect in self.effects if effect.scale is not None]
        effects = [e.standard.name if e.scale is None or not e.shown else e.shown[0] for e in self.effects]
        return [self.weights.name, *scales, *effects]

    def read(self, rows: int) -> Gate:
        """The gate for the model's current data, which must have this many rows."""
        concentration = current_value(self.weights.owner.inputs[-1]).astype(float)
        return Gate(concentration, [effect.read(rows) for effect in self.effects], rows)

    def named(self, gate: Gate, state: GateState) -> Arrays:
        """`variables` and the deterministics ``*_effect``, by name, for one state or for stacked states."""
        named, scales = {self.weights.name: gate.weights(state)}, iter(np.moveaxis(state.scales, -1, 0))
        for effect, start, end in zip(self.effects, gate.ends, gate.ends[1:], strict=False):
            standard = coefficients = state.table[..., start:end, :]
            if effect.scale is not None:
                named[effect.scale.name] = scale = next(scales)
                standard = coefficients / scale[..., None, None]
            named |= {effect.standard.name: standard} | dict.fromkeys(effect.shown, coefficients)
        return named


def _parts(row_weights: TensorVariable) -> tuple[TensorVariable, list, list] | None:
    """The arguments from which `Varying.row_weights` makes this very graph, if there are any."""
    inputs: list[TensorVariable] = []
    coefficients: list[TensorVariable] = []
    logits = _follow(row_weights, 0, 0, 0, 0)
    while logits is not None and logits.owner is not None and logits.owner.op == pt.add:
        logits, shift = logits.owner.inputs[0], logits.owner.inputs[-1]
        grouped = shift.owner is not None and shift.owner.op == pt.mul
        encoded = _follow(shift, 1, 0, 0) if grouped else _follow(shift, 0)
        values = _follow(shift, 0, 0) if grouped else _follow(shift, 1)
        if not (_has_ndim(encoded, 2 - grouped) and _has_ndim(values, 2)):
            return None
        if grouped and np.dtype(encoded.dtype).kind not in "iu":
            return None
        inputs.insert(0, encoded)
        coefficients.insert(0, values)
    weights = _follow(logits, 0, 0)
    if not _has_ndim(weights, 1):
        return None
    rebuilt = Varying.row_weights(pt, weights, inputs, coefficients)
    return (weights, inputs, coefficients) if equal_computations([row_weights], [rebuilt]) else None


def _follow(variable: Any, *places: int) -> Any:
    """The input at the first place, then its input at the next, and so on. None if the graph ends first."""
    for place in places:
        if variable is None or variable.owner is None or place >= len(variable.owner.inputs):
            return None
        variable = variable.owner.inputs[place]
    return variable


def _has_ndim(variable: Any, ndim: int) -> bool:
    return isinstance(variable, TensorVariable) and variable.ndim == ndim
