from .dimensions import labelled_dimension as labelled_dimension
from .row_weights import unweighted as unweighted
from .row_weights import weighted as weighted
from .rows import check_row_weights as check_row_weights
from .rows import per_row as per_row
