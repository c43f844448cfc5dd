from .bagging import recognise_bagged as recognise_bagged
from .problem import curves as curves
from .problem import design as design
from .sampler import recognise as recognise
from .step import NetworkStep as NetworkStep
