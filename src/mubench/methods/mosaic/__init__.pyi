from .bridge import Bridge as Bridge
from .cobolt import Cobolt as Cobolt
from .linked_ot import LinkedOT as LinkedOT
from .multivi import MultiVI as MultiVI
