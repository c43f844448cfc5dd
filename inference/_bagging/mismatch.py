"""Whether a model's own uncertainty matches its data's."""

import xarray as xr

from .mark import is_bagged


def mismatch_index(trace: xr.DataTree, plain: xr.DataTree | None = None) -> xr.Dataset:
    """The model-data mismatch index of Huggins and Miller (2019), for each element of each variable.

    With ``v`` the plain posterior variance on ``N`` rows, and ``v*`` the bagged one on resamples of ``M``,
    it is ``1 - 2 N v / (M v*)`` if ``M v* > N v``, and NaN otherwise. This is the large-sample form, for
    variables that the data determine better than the prior does.

    Near 0, the model is as sure as it should be. Above 0 it is overconfident: at 1/3 the plain variance
    is half of what it should be. Below 0 it is underconfident, or the prior dominates.
    `mismatch_summary` adds the index's error, and a reading.

    Parameters
    ----------
    trace
        From `sample_bagged`, or from ``pm.sample`` with a `BootstrapStep`.
    plain
        A trace of the original model. Default: the unbagged draws that `sample_bagged` keeps, which
        cover the free variables.

    Examples
    --------
    >>> import numpy as np, pymc as pm
    >>> from bmc_ppl.inference import sample_bagged
    >>> with pm.Model():  # the noise is three times what the model assumes
    ...     y = pm.Normal("y", pm.Normal("mu"), 1, observed=np.random.default_rng(0).normal(0, 3, 200))
    ...     trace = sample_bagged(random_seed=0, progressbar=False)
    >>> round(mismatch_index(trace)["mu"].item(), 1)
    0.8
    """
    if not is_bagged(trace):
        raise ValueError("`trace` must be bagged: from `sample_bagged`, or sampled with a `BootstrapStep`.")
    if plain is None:
        if "unbagged" not in trace.children:
            raise ValueError("This trace holds no unbagged draws: pass a trace of the original model too.")
        # In these draws each row already counts M / N times.
        reference, fraction = trace["unbagged"].to_dataset(), 1.0
    elif is_bagged(plain):
        raise ValueError("`plain` must be a trace of the original model, but it is bagged.")
    else:
        reference, fraction = (
            plain["posterior"].to_dataset(),
            float(trace["sample_stats"]["mean_count"].mean()),
        )
    names = [name for name in reference.data_vars if name in trace["posterior"]]
    if not names:
        raise ValueError("The two traces have no variable in common.")
    with xr.set_options(arithmetic_join="exact"):
        ratio = reference[names].var(("chain", "draw")) / (
            fraction * trace["posterior"].to_dataset()[names].var(("chain", "draw"))
        )
    return (1 - 2 * ratio).where(ratio < 1).drop_attrs()
