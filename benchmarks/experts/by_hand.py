"""The experts' model in plain PyMC, as one would write it with the basis worked out beforehand."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def by_hand(built, X, y):
    """The same posterior as ``built``, a `models.experts` called "f" with the default priors."""
    basis, spread = built._basis, y.std()
    inputs = basis.standardised(np, X.reshape(len(X), -1))
    columns = [np.ones((len(y), 1)), inputs]
    with pm.Model(model=None) as model:
        middle = pm.Dirichlet("f_weights", np.full(5, 0.2))
        gate = pm.ZeroSumNormal("f_gate", 8.0, shape=(inputs.shape[1], 5))
        coefficients = pm.Normal("f_line", 0.0, 1.5, shape=(1 + inputs.shape[1], 5))
        sigma = pm.LogNormal("f_sigma", np.log(spread) - 1.5, 1.0, shape=5)
        if (tiling := basis.tiling) is not None:
            scale = pm.LogNormal("f_scale", basis.log_scales()[:, None], 1.5, shape=(len(tiling.grids), 5))
            tiles = pm.Normal("f_tiles", shape=(tiling.size, 5))
            coefficients = pt.concatenate([coefficients, scale[tiling.weight_grids] * tiles])
            columns.append(tiling.basis(X).toarray())
        weights = pm.math.softmax(pt.log(middle) + pm.Data("inputs", inputs.clip(-6, 6)) @ gate, axis=1)
        curves = y.mean() + pm.Data("basis", spread * np.hstack(columns)) @ coefficients
        pm.NormalMixture("f_observed", weights, curves, sigma + 1e-4 * spread, observed=pm.Data("y", y))
    return model
