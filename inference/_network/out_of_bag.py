"""What a bagged network predicts for each row from the resamples that left it out."""

import numpy as np
import xarray as xr

from .algebra import Floats
from .problem import UNSCALED, Problem, curves

# Dirichlet counts are never 0. A tenth of them are below this, where a row has next to no say.
LEFT_OUT = 0.1


def out_of_bag_sums(problem: Problem, counts: Floats, record: Floats) -> Floats:
    """(4, rows) sums over the draws that left a row out: of 1, the curve, its square and the noise."""
    (hidden, output, *_), _ = problem.read(record)
    left_out, curve = counts < LEFT_OUT, curves(problem.x, hidden, output, UNSCALED)
    noise = record[:, -3, None] / problem.by_row[2]
    return np.array([(left_out * values).sum(axis=0) for values in (1, curve, curve**2, noise)])


def out_of_bag(problem: Problem, sums: Floats) -> xr.Dataset:
    """Means over those draws, in the user's units. They are NaN for a row that was never left out."""
    centre, spread = problem.y_scaling
    mean, square, noise = sums[1:] / np.where(sums[0] > 0, sums[0], np.nan)
    columns = {
        "draws": sums[0].astype(int),
        "prediction": centre + spread * mean,
        "curve_variance": spread**2 * np.maximum(square - mean**2, 0),
        "noise_variance": spread**2 * noise,
    }
    return xr.Dataset({name: ("row", values) for name, values in columns.items()})
