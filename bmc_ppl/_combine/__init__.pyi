from .combination import Combination as Combination
from .fitting import combine as combine
from .weighted import Weighted as Weighted
from .weighting import among as among
from .weighting import mean_weights as mean_weights
