from .builder import experts as experts
from .distribution import NOISE_FLOOR as NOISE_FLOOR
from .distribution import Curves as Curves
from .distribution import MixtureRV as MixtureRV
