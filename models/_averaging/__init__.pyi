from .builder import MOST_VOTES as MOST_VOTES
from .builder import averaging as averaging
from .likelihood import TIE_BREAK as TIE_BREAK
from .likelihood import ClassNoise as ClassNoise
from .likelihood import candidate_weights as candidate_weights
from .likelihood import class_noise_log_likelihood as class_noise_log_likelihood
