from .builder import STUDENT_NU as STUDENT_NU
from .builder import network as network
from .checks import check_network as check_network
from .function import NetworkFunction as NetworkFunction
from .kernels import activation as activation
