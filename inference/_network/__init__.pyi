from .bagging import sample_bagged_network as sample_bagged_network
from .problem import curves as curves
from .problem import design as design
from .sampler import recognise as recognise
from .step import NetworkStep as NetworkStep
