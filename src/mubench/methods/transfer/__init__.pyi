from .anchors import Anchors as Anchors
from .figr import FigR as FigR
from .fused_gw import FusedGW as FusedGW
from .knn import KNN as KNN
from .leiden import Leiden as Leiden
from .ot import OT as OT
from .scomm import ScOMM as ScOMM
