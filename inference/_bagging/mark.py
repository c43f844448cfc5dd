"""How a bagged trace is known."""

import xarray as xr


def is_bagged(trace: xr.DataTree) -> bool:
    """Whether the draws were made on resamples of the data.

    The mark is the sample stat ``mean_count``, since a stat is all that a step can leave in ``pm.sample``'s
    trace. The attribute that names the scheme also counts: it stays with a posterior that has lost its stats,
    and is all that a network saved before format version 3 has.
    """
    groups = trace.children
    return ("sample_stats" in groups and "mean_count" in groups["sample_stats"]) or (
        "posterior" in groups and "bagged" in groups["posterior"].attrs
    )
