"""Tell whether an integration worked, without labels or pairs."""

import numpy as np
from mudata import MuData

from mubench._access.modality import PerModality, read_joint
from mubench._access.rollback import all_or_nothing
from mubench._access.sample import sample_unpaired
from mubench._access.store import Seed, record, writable
from mubench._access.transferred import embedding_record
from mubench._log import logger
from mubench.methods._diagnosis import diagnosis_scores, judge, standard_errors
from mubench.methods._embedding import cells_with_signal, check_embeddable
from mubench.methods._registry import resolve

_MOST_CELLS = 30_000


@all_or_nothing
def diagnose(
    mdata: MuData,
    *,
    use_rep: str = "X_joint",
    layer: PerModality = None,
    rna: str = "rna",
    atac: str = "atac",
    key_added: str = "diagnosis",
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Judge an unpaired integration, whichever method made it, without labels or pairs.

    The genome is cut in two halves. ATAC cells are placed by the links of one half and tested on the other, so
    overfitting cannot pass for signal. A poor integration gives a verdict, not an error. Of a modality with
    more than 30,000 cells that many are drawn, and only their counts are held in memory.

    Parameters
    ----------
    mdata
        Counts of both modalities, their embedding, and annotated genes or a stored activity.
    use_rep
        The embedding's key in `obsm`. Its `layer`, `batch_key`, `use_rep` and `repressive` apply here too.
    layer
        The layer with counts: one name, or a dict by modality.
    rna, atac
        The modalities' names.
    key_added
        The result's key in `uns`.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave `mdata` alone.

    Returns
    -------
    None, or the copy. Writes `mdata.uns[key_added]`, with:

    `"verdict"`, `"reasons"`
        `"good"`, `"doubtful"` or `"failed"`, and a sentence for each score that falls short.
    `"score"`
        The correlation between the two halves' placements of single cells. It follows the accuracy of labels.
    `"link_z"`
        By how many standard errors held-out genes follow their own peaks more than other peaks.
    `"direction"`
        How much farther apart the modalities would lie if the links had the opposite sign.
    `"agreement"`
        The correlation between the embedding's and the links' placements.
    `"gene_z"`
        For a panel of genes, in place of the first three: by how many standard errors held-out genes follow their
        own predictions.
    `"n_sampled"`, `"standard_error"`
        Only if cells were drawn: how many in all, and the error of each score that is a correlation.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(500))
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.diagnose(mdata)
    >>> mdata.uns["diagnosis"]["verdict"]
    'good'
    """
    method, generator = resolve("linked_ot", "unpaired"), np.random.default_rng(rng)
    embedding = read_joint(mdata, (rna, atac), use_rep)
    made = embedding_record(mdata, use_rep, "params")
    layer = made.get("layer") if layer is None else layer
    options = {"layer": layer, "batch_key": made.get("batch_key"), "use_rep": made.get("use_rep")}
    sign = -1 if made.get("repressive") else 1
    sample = sample_unpaired(mdata, rna, atac, method.info, _MOST_CELLS, generator, sign=sign, **options)
    check_embeddable(method, sample.data)
    mdata = writable(mdata, copy, key_added)
    kept = cells_with_signal(sample.data.rna), cells_with_signal(sample.data.atac)
    first, second = (side[drawn[rows]] for side, drawn, rows in zip(embedding, sample.drawn, kept, strict=True))
    scores = diagnosis_scores(sample.data.take_cells(*kept), first, second, generator)
    verdict, reasons = judge(scores)
    logger.info("verdict on the integration: %s", " ".join([f"{verdict}.", *reasons]))
    sampling = {}
    if (n_sampled := sum(map(len, sample.drawn))) < sum(map(len, embedding)):
        sampling = {"n_sampled": n_sampled, "standard_error": standard_errors(scores, min(map(len, kept)))}
    params = {"use_rep": use_rep, "layer": layer, "rna": rna, "atac": atac, "rng": rng}
    mdata.uns[key_added] = record(
        params, verdict=verdict, reasons=np.array(reasons, dtype=object), **scores, **sampling
    )
    return mdata if copy else None
