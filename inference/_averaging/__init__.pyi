from .adaptive import NO_POSTERIOR as NO_POSTERIOR
from .adaptive import adaptive_search as adaptive_search
from .candidates import recognise_candidates as recognise_candidates
from .enumeration import MAX_CANDIDATES as MAX_CANDIDATES
from .enumeration import recognise_finite as recognise_finite
