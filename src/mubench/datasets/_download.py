"""Public files, downloaded once and checked against their checksums."""

import os
from pathlib import Path
from typing import NamedTuple

from mudata import MuData

from mubench._log import progress
from mubench.io._read import read


class _Remote(NamedTuple):
    url: str
    checksum: str


_GENCODE = "https://ftp.ebi.ac.uk/pub/databases/gencode"
_PBMC3K = "https://cf.10xgenomics.com/samples/cell-arc/2.0.0/pbmc_granulocyte_sorted_3k/pbmc_granulocyte_sorted_3k"
_PBMC10K = "https://cf.10xgenomics.com/samples/cell-arc/1.0.0/pbmc_granulocyte_sorted_10k/pbmc_granulocyte_sorted_10k"

BUILDS = {
    "hg38": _Remote(
        f"{_GENCODE}/Gencode_human/release_41/gencode.v41.basic.annotation.gff3.gz",
        "sha256:b82a655bdb736ca0e463a8f5d00242bedf10fa88ce9d651a017f135c7c4e9285",
    ),
    "hg19": _Remote(
        f"{_GENCODE}/Gencode_human/release_41/GRCh37_mapping/gencode.v41lift37.basic.annotation.gff3.gz",
        "sha256:df96d3f0845127127cc87c729747ae39bc1f4c98de6180b112e71dda13592673",
    ),
    "mm10": _Remote(
        f"{_GENCODE}/Gencode_mouse/release_M25/gencode.vM25.basic.annotation.gff3.gz",
        "sha256:e8ed48bef6a44fdf0db7c10a551d4398aa341318d00fbd9efd69530593106846",
    ),
    "mm39": _Remote(
        f"{_GENCODE}/Gencode_mouse/release_M30/gencode.vM30.basic.annotation.gff3.gz",
        "sha256:6f433e2676e26569a678ce78b37e94a64ddd50a09479e433ad6f75e37dc82e48",
    ),
}
_MULTIOMES = {
    "pbmc3k": _Remote(f"{_PBMC3K}_filtered_feature_bc_matrix.h5", "md5:e326066b51ec8975197c29a7f911a4fd"),
    "pbmc10k": _Remote(f"{_PBMC10K}_filtered_feature_bc_matrix.h5", "md5:920b16bf1e63b6610bf74bf9040ed386"),
}
_FRAGMENTS = {
    "pbmc3k": _Remote(f"{_PBMC3K}_atac_fragments.tsv.gz", "md5:d49f4012ff65d9edfee86281d6afb286"),
    "pbmc10k": _Remote(f"{_PBMC10K}_atac_fragments.tsv.gz", "md5:a959ef83dfb9cae6ff73ab0147d547d1"),
}


def genes(build: str) -> Path:
    """Download GENCODE's basic gene annotation, or find it in the cache.

    The cache is the folder named by the environment variable `MUBENCH_CACHE`, or else the system's usual one.

    Parameters
    ----------
    build
        `"hg38"` or `"hg19"` (release 41), `"mm10"` (M25) or `"mm39"` (M30).

    Returns
    -------
    The path of a gzipped GFF3 file.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.datasets.genes("hg38").name  # doctest: +SKIP
    'gencode.v41.basic.annotation.gff3.gz'
    """
    if build not in BUILDS:
        raise ValueError(f"There is no download for {build!r}. Choose from {list(BUILDS)}, or use your own GTF file.")
    return _fetch(BUILDS[build])


def pbmc3k_multiome() -> MuData:
    """Download 10x Genomics' multiome of 3,000 human blood cells (hg38), or find it in the cache.

    Returns
    -------
    Paired counts in `"rna"` and `"atac"`, without labels or gene annotation.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.pbmc3k_multiome()  # doctest: +SKIP
    """
    return read(_fetch(_MULTIOMES["pbmc3k"]))


def pbmc10k_multiome() -> MuData:
    """Download 10x Genomics' multiome of 10,000 human blood cells (hg38), or find it in the cache.

    Returns
    -------
    Paired counts in `"rna"` and `"atac"`, without labels or gene annotation.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.pbmc10k_multiome()  # doctest: +SKIP
    """
    return read(_fetch(_MULTIOMES["pbmc10k"]))


def pbmc3k_fragments() -> Path:
    """Download the fragment file of :func:`pbmc3k_multiome`, or find it in the cache, and return its path.

    Examples
    --------
    >>> import mubench as mb
    >>> fragments = mb.datasets.pbmc3k_fragments()  # doctest: +SKIP
    """
    return _fetch(_FRAGMENTS["pbmc3k"])


def pbmc10k_fragments() -> Path:
    """Download the fragment file of :func:`pbmc10k_multiome`, or find it in the cache, and return its path.

    Examples
    --------
    >>> import mubench as mb
    >>> fragments = mb.datasets.pbmc10k_fragments()  # doctest: +SKIP
    """
    return _fetch(_FRAGMENTS["pbmc10k"])


def _fetch(remote: _Remote) -> Path:
    """The cached file. pooch moves a download into the cache only once its checksum is right."""
    import pooch

    folder = Path(os.environ.get("MUBENCH_CACHE") or pooch.os_cache("mubench")).expanduser()
    name = remote.url.rpartition("/")[2]
    try:
        # pooch skips a bar that is falsy, as one without a total is; it sets the real total itself.
        with progress(None, name, total=1, unit="B", unit_scale=True) as bar:
            downloader = pooch.HTTPDownloader(progressbar=bar, chunk_size=2**20)
            return Path(pooch.retrieve(remote.url, remote.checksum, name, folder, downloader=downloader))
    except ValueError as error:
        raise ValueError(
            f"The download of {remote.url} does not have the checksum {remote.checksum}, and was discarded. "
            "Try again; if this repeats, the file has changed at its source."
        ) from error
    except OSError as error:
        raise OSError(
            f"Could not download {remote.url} ({type(error).__name__}: {error}). "
            f"Try again, or fetch it another way and put it in {folder}."
        ) from error
