from .builder import MOST_VOTES as MOST_VOTES
from .builder import TIE_BREAK as TIE_BREAK
from .builder import ClassNoise as ClassNoise
from .builder import averaging as averaging
from .builder import class_noise_log_likelihood as class_noise_log_likelihood
