from .bcmac import BCMACRegressor as BCMACRegressor
from .classifier import BMCClassifier as BMCClassifier
from .cmac import CMACRegressor as CMACRegressor
from .network import BNNRegressor as BNNRegressor
from .regressor import BMCRegressor as BMCRegressor
