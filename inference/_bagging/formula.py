"""Bag a Bambi model. Bambi is optional, and is never imported here."""

import sys
from typing import Any

import pymc as pm
import xarray as xr


def is_bambi(model: Any) -> bool:
    return "bambi" in sys.modules and isinstance(model, sys.modules["bambi"].Model)


def pymc_model(formula: Any) -> pm.Model:
    if not formula.built:
        formula.build()
    return formula.backend.model


def drop_response_parameters(copy: pm.Model, formula: Any) -> None:
    """As in Bambi's ``fit``, the trace does without each row's mean, which its ``predict`` computes."""
    for variable in [each for each in copy.deterministics if each.name in formula.family.likelihood.params]:
        copy.deterministics.remove(variable)


def to_bambi(trace: xr.DataTree, formula: Any) -> None:
    """Bambi centres its predictors inside the PyMC model. Undo that in both posteriors, as it does."""
    for group in ("posterior", "unbagged"):
        alone = xr.DataTree.from_dict({"posterior": trace[group].to_dataset()})
        cleaned = formula.backend._clean_results(alone, omit_offsets=True, include_response_params=False)
        trace[group] = cleaned["posterior"].to_dataset()
