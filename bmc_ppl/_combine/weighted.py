"""What every result with weights over members has."""

from typing import Any, ClassVar

import pandas as pd
import xarray as xr
from arviz_stats import summary

from bmc_ppl._tables import as_html, without_mathjax
from bmc_ppl.inference._core import monitor


class Weighted:
    """A subclass has a ``trace`` with ``weights`` along ``member``, their ``varying``, and a ``summary``."""

    trace: xr.DataTree
    varying: Any
    # The pool's own unknowns in the trace.
    _parameters: ClassVar[tuple[str, ...]] = ()

    @property
    def weights(self) -> pd.Series:
        """Each member's posterior mean weight. If weights vary, at average covariates."""
        mean = self.trace["posterior"]["weights"].mean(("chain", "draw")).to_numpy()
        return pd.Series(mean, self._members, name="weight")

    @property
    def monitored_(self) -> list[str]:
        """A few variables of ``trace`` that mean something, for ``var_names`` in ArviZ's plots.

        They are the weights, any spread and, where weights vary, each covariate's slopes or the scale of its
        effects.
        """
        terms = self.varying.terms if self.varying else ()
        names = [f"{t.stem('weights')}_{'effect' if t.effect == 'linear' else 'scale'}" for t in terms]
        return monitor(self.trace, lambda posterior: posterior[["weights", *self._parameters, *names]])

    def summary(self, **kwargs: Any) -> pd.DataFrame:
        """``az.summary`` of the weights."""
        table = summary(self.trace, var_names=["weights"], **{"round_to": "none", **kwargs})
        return pd.DataFrame(table).set_axis(self._members)

    @property
    def _members(self) -> pd.Index:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return without_mathjax(as_html(self.summary()))
