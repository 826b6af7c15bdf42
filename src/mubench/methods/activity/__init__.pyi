from .archr import ArchR as ArchR
from .cicero import Cicero as Cicero
from .liger import Liger as Liger
from .maestro import Maestro as Maestro
from .signac import Signac as Signac
