from .evidence import maximise_evidence as maximise_evidence
from .kalman import update_from_sums as update_from_sums
from .sampler import recognise as recognise
from .step import KalmanStep as KalmanStep
from .summary import Summary as Summary
from .summary import row_variances as row_variances
from .tile_search import search_tiling as search_tiling
