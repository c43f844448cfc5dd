"""The pools written the slow, obvious way, and small problems to try them on."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile import Mode
from scipy.special import softmax

from benchmarks.combination.members import class_probabilities, log_densities
from bmc_ppl import inference, models


def build(*arguments, **options):
    with pm.Model() as model:
        models.combination("w", *arguments, **options)
    return model


def draw(model, **options):
    options = {"draws": 1500, "chains": 2, "random_seed": 0, "compute_convergence_checks": False, **options}
    trace = inference.sample(model, progressbar=False, **options)
    assert trace.posterior.attrs["inference_library"] == "bmc_ppl"
    return trace


def class_pool(pool, probabilities, weights, mask=None, sharpness=1.0, offsets=0.0):
    """(..., members) weights to (..., rows, classes) probabilities."""
    shares = weights[..., None, :] * (np.ones(probabilities.shape[:2]) if mask is None else mask)
    shares = shares / shares.sum(-1, keepdims=True)
    if pool == "geometric":
        logits = (shares[..., None] * np.log(probabilities)).sum(-2)
    else:
        logits = np.log((shares[..., None] * probabilities).sum(-2))
    return softmax(np.asarray(sharpness)[..., None, None] * logits + offsets, axis=-1)


def random_mask(rng, rows, members):
    mask = rng.random((rows, members)) < 0.5
    mask[np.arange(rows), rng.integers(members, size=rows)] = True
    return mask


def problems(rows=60, members=4):
    """The builder's arguments for every pool, with every option in use somewhere."""
    rng = np.random.default_rng(1)
    probabilities, classes = class_probabilities(rows, members, 3)
    signal = np.exp(0.5 * rng.standard_normal(rows))
    means = signal[:, None] + 0.3 * rng.standard_normal((rows, members))
    y = signal * (1 + 0.2 * rng.standard_normal(rows))
    mask = random_mask(rng, rows, members)
    mask[0] = False
    awkward = {"mask": mask, "row_weights": rng.integers(0, 3, rows) * 0.75}
    scales = {"noise_trend": 0.5, "slope_scale": 0.2}
    classified = {"predictions": probabilities, "y": classes}
    return {
        "density": {"predictions": log_densities(rows, members), "concentration": 2.0, **awkward},
        "linear": {**classified, "concentration": np.linspace(0.6, 2, members), "mask": mask},
        "sharpened": {**classified, "pool": "sharpened", "offset_scale": 0.5, **awkward},
        "geometric": {**classified, "pool": "geometric"},
        "normal": {"predictions": means, "y": y, "noise": "normal"},
        "student": {"predictions": means, "y": y, "noise": "student", **scales, **awkward},
    }


def transformed(model, posterior, draw=0):
    """One draw of the first chain, as the point that the model's log density takes."""
    point = {}
    for variable in model.free_RVs:
        value, transform = posterior[variable.name].values[0, draw], model.rvs_to_transforms[variable]
        if transform is not None:
            value = transform.forward(pt.as_tensor(value)).eval(mode=Mode("py", None))
        point[model.rvs_to_values[variable].name] = value
    return point


def assert_lp_is_the_models(model, tolerance=1e-6, **options):
    trace = draw(model, **{"draws": 1, "tune": 10, "chains": 1, **options})
    logp = model.compile_logp(mode="FAST_COMPILE")(transformed(model, trace.posterior))
    np.testing.assert_allclose(trace.sample_stats["lp"].values[0, 0], logp, atol=tolerance, rtol=0)
    return trace
