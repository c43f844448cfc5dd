from .combination import Combination as Combination
from .fitting import combine as combine
