from .combination import Combination as Combination
from .combination import combine as combine
