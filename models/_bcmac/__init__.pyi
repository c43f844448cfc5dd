from .builder import bcmac as bcmac
from .layout import Grid as Grid
from .tiling import Tiling as Tiling
from .tiling import TooManyTilesError as TooManyTilesError
from .tiling import spread_rows as spread_rows
