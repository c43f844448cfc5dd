"""The PyMC model whose posterior a BCMAC's `State` holds."""

from typing import Any

import numpy as np
import pymc as pm

from bmc_ppl import models
from bmc_ppl.models._core import weighted

from .bcmac_scales import PRIOR_SHAPE, spread
from .bcmac_state import State


def build_model(state: State) -> pm.Model:
    with pm.Model(model=None) as model:
        scale: Any = np.sqrt(state.variances)
        sigma: Any = np.sqrt(state.noise)
        if state.typical_sd is not None:
            scale = pm.Gamma("f_scale", PRIOR_SHAPE, PRIOR_SHAPE) * state.typical_sd
        if state.noise_share is not None:
            sigma = pm.Gamma("f_sigma", PRIOR_SHAPE, 1 / spread(state.summary))
            sigma = sigma if state.noise_share == 1 else sigma * np.sqrt(state.noise_share)
        prior: dict[str, Any] = {"tiles": state.tiling, "mean": state.mean, "scale": scale}
        if state.rows is not None:
            rows = state.rows.in_units(state.weight_unit * state.discount)
            counts = None if (rows.weights == 1).all() else rows.weights
            models.bcmac("f", rows.X, rows.y, sigma=sigma, row_weights=counts, **prior)
            return model
        models.bcmac("f", np.empty((0, len(state.tiling.low))), **prior)
        basis, y, counts = state.summary.times(1 / state.discount).equivalent_rows()
        likelihood = weighted(pm.Normal.dist(basis @ model["f_weights"], sigma), pm.Data("f_counts", counts))
        model.register_rv(likelihood, "f_summary", observed=y)
    return model
