from .gaudi import GAUDI as GAUDI
from .intnmf import IntNMF as IntNMF
from .jive import JIVE as JIVE
from .mcia import MCIA as MCIA
from .mofa import MOFA as MOFA
from .rgcca import RGCCA as RGCCA
from .tica import TICA as TICA
