from .builder import STUDENT_NU as STUDENT_NU
from .builder import NetworkFunction as NetworkFunction
from .builder import check_network as check_network
from .builder import network as network
