from .coupled_nmf import CoupledNMF as CoupledNMF
from .decay import Decay as Decay
from .glue import GLUE as GLUE
from .scdart import ScDART as ScDART
