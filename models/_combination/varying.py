"""Weights that vary with covariates and groups: hierarchical stacking (Yao et al. 2022)."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar, Literal, Self

import narwhals as nw
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from bmc_ppl.models._core import typical_values

from .pools import Array

type Effect = Literal["linear", "smooth", "group"]

WAVES = 8
MAX_GROUPS = 10_000


@dataclass(frozen=True)
class Term:
    """One column's part in the log weights. ``reference`` holds what was learnt from the column."""

    column: Any
    effect: Effect
    reference: tuple[Any, ...]

    @classmethod
    def learn(cls, values: pd.Series, effect: Effect | None) -> Self:
        if effect is None:
            measured = values.dtype.kind in "iufmM"
            effect = "linear" if measured else "group"
        if effect == "group":
            levels = tuple(values.dropna().astype(object).unique())
            if len(levels) > MAX_GROUPS:
                raise ValueError(
                    f"Column {values.name!r} has {len(levels)} groups; the limit is {MAX_GROUPS}."
                )
            return cls(values.name, effect, levels)
        if effect not in ("linear", "smooth"):
            raise ValueError(
                f"The effect of {values.name!r} must be 'linear', 'smooth' or 'group', not {effect!r}."
            )
        numbers = _numbers(values)
        numbers = numbers[~np.isnan(numbers)] if not np.isnan(numbers).all() else np.zeros(1)
        if effect == "linear":
            return cls(values.name, effect, (float(numbers.mean()), float(numbers.std()) or np.inf))
        return cls(values.name, effect, tuple(np.quantile(numbers, np.linspace(0, 1, 41)).tolist()))

    def stem(self, name: str) -> str:
        """What the term's variables are named from, without the characters that PyMC and NetCDF reserve."""
        return f"{name}_{self.column}".replace("/", "_").replace(":", "_")

    @property
    def labels(self) -> list[Any]:
        """What each row of the term's coefficients stands for."""
        if self.effect == "group":
            return [str(level) for level in self.reference]
        return ["slope"] if self.effect == "linear" else [f"wave {order}" for order in range(1, WAVES + 1)]

    def encode(self, values: pd.Series) -> NDArray:
        """Group positions, or a (rows, coefficients) basis. A gap or an unseen group has no effect."""
        if self.effect == "group":
            return pd.Index(self.reference, dtype=object).get_indexer(values.astype(object))
        numbers = _numbers(values)
        if self.effect == "linear":
            return np.nan_to_num((numbers - self.reference[0]) / self.reference[1])[:, None]
        # Cosines of the rank have mean zero over the rows, so they leave the average log weight alone.
        knots, tied = np.unique(self.reference, return_inverse=True)
        ranks = np.bincount(tied, np.linspace(0, 1, len(tied))) / np.bincount(tied)
        orders = np.arange(1, WAVES + 1)
        rank = np.where(np.isnan(numbers), np.nan, np.interp(numbers, knots, ranks))
        return np.nan_to_num(np.cos(np.pi * rank[:, None] * orders) / orders)


@dataclass(frozen=True)
class Varying:
    """Covariates on which a combination's weights depend.

    Parameters
    ----------
    table
        A data frame or mapping of columns, with one row for each row of predictions.
    effects
        ``"linear"``, ``"smooth"`` or ``"group"`` by column. Numbers and dates default to linear,
        and everything else to groups.

    Examples
    --------
    >>> varying = Varying({"age": [20, 40, 60], "site": ["a", "b", "a"]}, {"age": "smooth"})
    >>> sorted(varying.data("w", {"age": [30], "site": ["c"]}))  # for pm.set_data
    ['w_age_input', 'w_site_input']
    """

    table: pd.DataFrame
    terms: tuple[Term, ...]
    # Below the row's highest. It keeps a row possible when only a member with no weight there explains it.
    LOWEST_LOGIT: ClassVar[int] = -500

    def __init__(self, table: Any, effects: Mapping[Any, Effect] | None = None) -> None:
        table, effects = as_frame(table), effects or {}
        _require(table, effects)
        terms = (Term.learn(table[column], effects.get(column)) for column in table)
        object.__setattr__(self, "table", table.copy())
        object.__setattr__(self, "terms", tuple(term for term in terms if term.reference))

    def data(self, name: str, table: Any) -> dict[str, NDArray]:
        """New rows, encoded for ``pm.set_data`` on the combination called ``name``."""
        table = as_frame(table)
        _require(table, [term.column for term in self.terms])
        return {f"{term.stem(name)}_input": term.encode(table[term.column]) for term in self.terms}

    @staticmethod
    def row_weights(xp: ModuleType, weights: Array, inputs: list[Array], coefficients: list[Array]) -> Array:
        """``softmax(log weights + the terms' shifts)``, shaped (..., rows, members)."""
        logits = xp.log(weights)[..., None, :]
        for encoded, values in zip(inputs, coefficients, strict=True):
            logits = logits + _shift(xp, encoded, values)
        odds = xp.exp(xp.maximum(logits - logits.max(axis=-1, keepdims=True), Varying.LOWEST_LOGIT))
        return odds / odds.sum(axis=-1, keepdims=True)

    def build(self, name: str, weights: TensorVariable, member: str, row: str) -> TensorVariable:
        """Add each term's data and priors to the current model, and return the weights of each row."""
        model = pm.modelcontext(None)
        inputs, coefficients, members = [], [], int(typical_values(model.dim_lengths[member])[0])
        for term, (input_name, encoded) in zip(self.terms, self.data(name, self.table).items(), strict=True):
            stem = term.stem(name)
            dims = (model.name_for(f"{stem}_term"), member)
            model.add_coord(dims[0], term.labels)
            inputs.append(pm.Data(input_name, encoded, dims=(row, dims[0])[: encoded.ndim]))
            coefficients.append(_coefficients(stem, term.effect, (len(term.labels), members), dims))
        return self.row_weights(pt, weights, inputs, coefficients)


def as_varying(varying: Any) -> Varying | None:
    return varying if isinstance(varying, Varying | None) else Varying(varying)


def _shift(xp: ModuleType, encoded: Array, coefficients: Array) -> Array:
    """A term's (..., rows, members) addition to the log weights, from its basis or its group positions."""
    if encoded.ndim == 2:
        return encoded @ coefficients
    return coefficients[..., xp.maximum(encoded, 0), :] * (encoded >= 0)[:, None]


def _coefficients(stem: str, effect: Effect, shape: tuple[int, int], dims: tuple[str, str]) -> TensorVariable:
    """They sum to zero over the members, since a shift that all share changes no weight."""
    if effect == "linear":
        return pm.ZeroSumNormal(f"{stem}_effect", sigma=2.0, shape=shape, dims=dims)
    scale = pm.HalfNormal(f"{stem}_scale", 2.0 if effect == "smooth" else 1.0)
    standard = pm.ZeroSumNormal(f"{stem}_standard", shape=shape, dims=dims)
    return pm.Deterministic(f"{stem}_effect", scale * standard, dims=dims)


def as_frame(table: Any) -> pd.DataFrame:
    """Any library's data frame, or a dict of columns."""
    if nw.dependencies.is_into_dataframe(table) and not isinstance(table, pd.DataFrame):
        table = nw.from_native(table, eager_only=True).to_dict(as_series=False)
    return pd.DataFrame(table)


def _require(table: pd.DataFrame, columns: Any) -> None:
    if missing := [column for column in columns if column not in table]:
        raise ValueError(f"`varying` needs the columns {missing}, but the table has {list(table.columns)}.")


def _numbers(values: pd.Series) -> NDArray[np.float64]:
    if values.dtype.kind == "M":
        values = pd.to_datetime(values, utc=True) - pd.Timestamp(0, tz="UTC")
    if values.dtype.kind == "m":
        values = values / pd.Timedelta(days=1)
    try:
        numbers = values.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {values.name!r} must hold numbers, or have the effect 'group'.") from error
    if np.isinf(numbers).any():
        raise ValueError(f"Column {values.name!r} is infinite at row {np.isinf(numbers).argmax()}.")
    return numbers
