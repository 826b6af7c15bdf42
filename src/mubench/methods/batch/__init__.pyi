from .harmony import Harmony as Harmony
from .mnc import MNC as MNC
from .peakvi import PeakVI as PeakVI
from .poissonvi import PoissonVI as PoissonVI
from .scanorama import Scanorama as Scanorama
from .scvi import SCVI as SCVI
