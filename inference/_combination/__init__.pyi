from .kernel import normal_log_prior as normal_log_prior
from .likelihood import log_likelihood as log_likelihood
from .prediction import PoolDraws as PoolDraws
from .sampler import recognise as recognise
from .step import SimplexStep as SimplexStep
from .surrogate import fit_surrogate as fit_surrogate
from .term import SimplexTerm as SimplexTerm
