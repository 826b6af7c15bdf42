"""What the adapters over scvi-tools share."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_array, csr_matrix

from mubench._extras import import_extra
from mubench._math.seeding import keeping_global_randomness
from mubench._math.sparse import column_counts
from mubench.methods._cell_embedding import CellEmbedding
from mubench.methods._settings import check_between, check_whole

_FEWEST_KEPT = 1000


def load_scvi() -> ModuleType:
    """scvi-tools, or an error that says how to install it."""
    return import_extra("scvi", "scvi")


def common_features(counts: csr_array, min_share: float) -> csr_array:
    """The columns detected in this share of the cells; in very sparse data, at least the 1,000 most detected."""
    detected = column_counts(counts)
    least = min(min_share * counts.shape[0], np.sort(detected)[-_FEWEST_KEPT:][0])
    return counts[:, np.flatnonzero(detected >= max(least, 1))]


def container(counts: csr_array, **columns: Any) -> AnnData:
    """Counts with categorical columns, as scvi-tools reads them. It holds no name of the user's."""
    obs = pd.DataFrame({key: pd.Categorical(values) for key, values in columns.items()}, np.arange(counts.shape[0]))
    return AnnData(csr_matrix(counts), obs=obs.set_axis(obs.index.astype(str)))


def trained(build: Callable[[], Any], rng: np.random.Generator, **training: Any) -> CellEmbedding:
    """Build and train a model under a seed from `rng`, for its posterior means. Options of None keep their default."""
    scvi, torch = load_scvi(), import_extra("torch", "scvi")
    users_seed = scvi.settings.seed
    with keeping_global_randomness(), torch.random.fork_rng():
        try:
            scvi.settings.seed = int(rng.integers(2**31))
            model = build()
            model.train(**{option: value for option, value in training.items() if value is not None})
            cells = model.get_latent_representation()
        finally:
            scvi.settings.seed = users_seed
    loss = model.history["elbo_train"].to_numpy(float).ravel()
    return CellEmbedding(cells, {"history": pd.DataFrame({"epoch": np.arange(1, len(loss) + 1), "loss": loss})})


def corrected(
    model: Any, counts: csr_array, batches: Any, rng: np.random.Generator, sizes: dict[str, Any], **training: Any
) -> CellEmbedding:
    """Train one of the single-modality models, of these `sizes`. A cell with none of the counts lies at the origin."""
    filled = np.flatnonzero(np.diff(counts.indptr))  # the log of an empty cell's depth would poison the fit
    adata = container(counts[filled], batch=batches[filled])

    def build() -> Any:
        model.setup_anndata(adata, batch_key="batch")
        return model(adata, **sizes)

    result = trained(build, rng, **training)
    cells = np.zeros((counts.shape[0], result.cells.shape[1]), np.float32)
    cells[filled] = result.cells
    return CellEmbedding(cells, result.details)


@dataclass(frozen=True, kw_only=True)
class PeakSettings:
    """The settings of the models that read peaks."""

    n_comps: int | None = None
    width: int | None = None
    min_share: float = 0.01
    learning_rate: float = 1e-4
    max_epochs: int = 500

    def __post_init__(self) -> None:
        check_between(self, min_share=(0, 1), learning_rate=(1e-12, 1))
        given = [name for name in ("n_comps", "width", "max_epochs") if getattr(self, name) is not None]
        check_whole(self, **dict.fromkeys(given, 1))

    def _sizes(self) -> dict[str, Any]:
        return {"n_latent": self.n_comps, "n_hidden": self.width}

    def _training(self) -> dict[str, Any]:
        return {"lr": self.learning_rate, "max_epochs": self.max_epochs}
