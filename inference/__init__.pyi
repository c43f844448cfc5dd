from ._bagging import BootstrapStep as BootstrapStep
from ._bagging import bagged as bagged
from ._bagging import mismatch_index as mismatch_index
from ._bcmac import KalmanStep as KalmanStep
from ._combination import SimplexStep as SimplexStep
from ._network import NetworkStep as NetworkStep
from ._sample import sample as sample
from ._sample_bagged import sample_bagged as sample_bagged
