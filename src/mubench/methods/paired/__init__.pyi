from .mofa import MOFA as MOFA
from .multi_spectral import MultiSpectral as MultiSpectral
from .scmvp import ScMVP as ScMVP
from .wnn import WNN as WNN
