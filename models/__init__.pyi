from ._averaging import averaging as averaging
from ._bcmac import Tiling as Tiling
from ._bcmac import bcmac as bcmac
from ._combination import Varying as Varying
from ._combination import combination as combination
from ._experts import experts as experts
from ._network import network as network
