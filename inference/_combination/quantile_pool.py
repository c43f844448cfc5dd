"""The quantile pool's log likelihood and derivatives on a batch of rows."""

import math

from numpy.typing import NDArray

from bmc_ppl.inference._core import compiled


@compiled
def pinball(
    errors: NDArray, counts: NDArray, parameters: NDArray, slopes: NDArray, scratch: NDArray
) -> float:
    """``errors`` are (levels, rows) weighted means of the quantiles less the outcome.

    Parameters: the logarithms of the spread, the loss's scale and its rounding, then the levels.
    """
    count, rows, levels = len(errors), len(counts), parameters[3:]
    spread, corner = math.exp(parameters[0]), math.exp(2 * parameters[2])
    factor = -math.exp(-parameters[1]) / count
    # The median lies `share` of the way from the level `below` to the level `above`.
    below = 0
    while below + 1 < count and levels[below + 1] <= 0.5:
        below += 1
    above = min(below + 1, count - 1)
    share = max(0.5 - levels[below], 0.0) / (levels[above] - levels[below]) if above > below else 0.0

    centres, by_centre, low, high = scratch[0], scratch[1], errors[below], errors[above]
    for i in range(rows):
        centres[i], by_centre[i] = low[i] + share * (high[i] - low[i]), 0.0
    total = by_spread = 0.0
    for k in range(count):
        line, tilt = errors[k], 0.5 - levels[k]
        if not len(slopes):
            for i in range(rows):
                excess = centres[i] + spread * (line[i] - centres[i])
                total += counts[i] * (0.5 * math.sqrt(excess * excess + corner) + tilt * excess)
            continue
        for i in range(rows):
            width = spread * (line[i] - centres[i])
            excess = centres[i] + width
            root = math.sqrt(excess * excess + corner)
            total += counts[i] * (0.5 * root + tilt * excess)
            by_excess = factor * counts[i] * (0.5 * excess / root + tilt)
            by_spread += by_excess * width
            by_centre[i] += by_excess * (1 - spread)
            line[i] = by_excess * spread
    if len(slopes):
        slopes[0] += by_spread
        slopes[1] -= factor * total
        for i in range(rows):
            low[i] += (1 - share) * by_centre[i]
        for i in range(rows):
            high[i] += share * by_centre[i]
    return factor * total
