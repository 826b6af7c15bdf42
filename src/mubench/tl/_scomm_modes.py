"""scOMM's three modes, side by side."""

from dataclasses import asdict, replace

import numpy as np
import pandas as pd
from mudata import MuData

from mubench._access.atlas_tables import table_record
from mubench._access.classifier import (
    MODES,
    modality_sides,
    usable_cells,
)
from mubench._access.labels import read_labels, read_pairs
from mubench._access.modality import PerModality
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, writable
from mubench._log import progress
from mubench._math.sampling import stratified_split
from mubench.methods._labelled import concatenated
from mubench.methods.transfer.scomm import ScOMM
from mubench.metrics._classifier import class_report
from mubench.metrics._labels import accuracy, balanced_accuracy


@all_or_nothing
def scomm_modes(
    mdata: MuData,
    label_key: str,
    *,
    train_share: float = 0.7,
    settings: ScOMM | None = None,
    layer: PerModality = None,
    rna: str = "rna",
    atac: str = "atac",
    key_added: str = "scomm_modes",
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Compare scOMM's three modes on paired cells: all learn from one part, and label the ATAC profiles of the rest.

    Parameters
    ----------
    mdata
        Paired modalities, with the RNA's labels as the truth.
    label_key, settings, layer, rna, atac, rng, copy
        As in :func:`scomm`.
    train_share
        The share of each type that is learnt from.
    key_added
        The result's key in `uns`.

    Returns
    -------
    None, or the copy. `uns[key_added]` holds the tables `modes`, with each one's `accuracy`, `balanced_accuracy` and
    mean `auc`, and `types`, with the scores by type. Read them with :func:`mubench.get.atlas_table`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(200, n_genes=100, n_peaks=400)
    >>> mb.tl.scomm_modes(mdata, "cell_type")
    >>> mb.get.atlas_table(mdata, "scomm_modes")["mode"].tolist()
    ['cross_modality', 'bridge', 'integrated']
    """
    settings, generator = replace(settings or ScOMM(), train_share=train_share), np.random.default_rng(rng)
    if (pairs := read_pairs(mdata, (rna, atac), None)) is None:
        raise ValueError(f"The modes are compared on paired cells, but {rna!r} and {atac!r} have different ones.")
    (codes, classes), (genes, peaks) = (
        read_labels(mdata, rna, label_key),
        modality_sides(mdata, "integrated", rna, atac, layer),
    )
    rows, partners = (side[usable_cells([genes, peaks], *pairs, codes)] for side in pairs)
    trained = stratified_split(codes[rows], train_share, generator)
    if trained.all():
        raise ValueError("No cell is left to test on. Lower `train_share`.")
    mdata = writable(mdata, copy, key_added)
    # Thresholds tuned on the test cells would flatter the scores, so "auto" keeps some training cells aside.
    settings = replace(settings, train_share=0.8 if settings.threshold == "auto" else 1)
    truth, overall, by_type = classes[codes[rows[~trained]]], [], []
    for mode, sides in progress(zip(MODES, ([genes], [peaks], [genes, peaks]), strict=True), "Modes", total=3):
        blocks = [side.training(rows[trained], partners[trained]) for side in sides]
        model = settings.fit(blocks, codes[rows[trained]], len(classes), generator).model
        proba = model.predict([side.query.take_cells(partners[~trained]) for side in sides], settings.scaling)
        best, report = classes[proba.argmax(axis=1)], class_report(truth, proba, classes, model.decide(proba))
        overall.append(
            (mode, len(model.features), accuracy(truth, best), balanced_accuracy(truth, best), report["auc"].mean())
        )
        by_type.append(report.assign(mode=mode))
    modes = pd.DataFrame(overall, columns=["mode", "n_features", "accuracy", "balanced_accuracy", "auc"])
    params = {"label_key": label_key, "settings": asdict(settings), "train_share": train_share, "rng": rng}
    mdata.uns[key_added] = table_record(params, {"modes": modes, "types": concatenated(by_type)})
    return mdata if copy else None
