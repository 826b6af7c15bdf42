from ._download import genes as genes
from ._download import pbmc3k_fragments as pbmc3k_fragments
from ._download import pbmc3k_multiome as pbmc3k_multiome
from ._download import pbmc10k_fragments as pbmc10k_fragments
from ._download import pbmc10k_multiome as pbmc10k_multiome
from ._simulate import simulate_multiome as simulate_multiome
from ._simulated_files import write_fragments as write_fragments
from ._simulated_files import write_gtf as write_gtf
