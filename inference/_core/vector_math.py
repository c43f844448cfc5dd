"""``exp`` and ``log`` to double precision, without calls or branches, so that loops over them vectorise.

Numba otherwise calls the C library for each element, which is several times slower.
"""

import math

import numpy as np
from numba import njit

inlined = njit(cache=True, forceinline=True, error_model="numpy", fastmath={"contract"})

# log(2), split so that a whole multiple of the first part is exact.
LOG_2_HIGH, LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))
ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@inlined
def exp(x: float) -> float:
    """Beyond 708 either way, the value at that bound."""
    x = min(max(x, -708.0), 708.0)
    twos = np.floor(x / math.log(2) + 0.5)
    rest = x - twos * LOG_2_HIGH - twos * LOG_2_LOW
    total = 0.0
    for coefficient in EXP_SERIES:
        total = total * rest + coefficient
    return total * np.int64((np.int64(np.int32(twos)) + 1023) << 52).view(np.float64)


@inlined
def log(x: float) -> float:
    """For ``x`` of at least 1e-307. NaN and infinity give NaN."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - ROOT_HALF_BITS) >> 52
    rest = np.int64(bits - (twos << 52)).view(np.float64)
    ratio = (rest - 1) / (rest + 1)
    total = 0.0
    for coefficient in ATANH_SERIES:
        total = total * (ratio * ratio) + coefficient
    return np.float64(np.int32(twos)) * math.log(2) + total * ratio + 0 * x
