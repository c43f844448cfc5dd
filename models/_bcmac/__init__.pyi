from .builder import bcmac as bcmac
from .layout import Grid as Grid
from .lookup_op import activations as activations
from .sum_op import TileSum as TileSum
from .tiling import Tiling as Tiling
from .tiling import TooManyTilesError as TooManyTilesError
from .tiling import as_inputs as as_inputs
from .tiling import spread_rows as spread_rows
