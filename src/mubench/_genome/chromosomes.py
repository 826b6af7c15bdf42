"""Recognise one chromosome under its several names."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mubench._log import examples

_LEAST_COMMON_SHARE = 0.02
_REMEDY = "Say which is which with `mb.pp.annotate_genes(..., chromosomes={'GRCh38_chr1': 'chr1', ...})`."


def plain_name(name: str) -> str:
    """A name without what differs between UCSC and Ensembl: `chr1` is `1`, and `chrM` is `MT`."""
    bare = name.strip().upper().removeprefix("CHR")
    return "MT" if bare == "M" else bare


@dataclass(frozen=True)
class Chromosomes:
    """The chromosomes of a run, numbered, with the user's names for those that cannot be recognised."""

    names: pd.Index
    aliases: Mapping[str, str]

    @classmethod
    def of(cls, names: Iterable[str], aliases: Mapping[str, str] | None = None) -> "Chromosomes":
        """The distinct chromosomes among these names, each under the first of its spellings."""
        aliases = {plain_name(str(alias)): plain_name(str(name)) for alias, name in (aliases or {}).items()}
        first: dict[str, str] = {}
        for name in names:
            first.setdefault(aliases.get(plain_name(name), plain_name(name)), name)
        return cls(pd.Index(list(first.values()), dtype=object), aliases)

    def codes(self, names: Iterable[str]) -> np.ndarray:
        """Each name's number, or -1."""
        numbers = {self._key(name): number for number, name in enumerate(self.names)}
        return np.array([numbers.get(self._key(name), -1) for name in names], np.int64)

    def recode(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with its categorical `chrom` on these chromosomes, which must include its own."""
        chrom = table["chrom"].cat
        codes = self.codes(chrom.categories)[chrom.codes.to_numpy()]
        return table.assign(chrom=pd.Categorical.from_codes(codes, self.names))

    def _key(self, name: str) -> str:
        return self.aliases.get(plain_name(name), plain_name(name))


def reconcile(
    genes: pd.DataFrame, peaks: pd.DataFrame, aliases: Mapping[str, str] | None
) -> tuple[pd.DataFrame, pd.DataFrame, Chromosomes]:
    """Genes and peaks on one set of chromosomes, spelt as in the annotation."""
    of_genes, of_peaks = (table["chrom"].cat.categories for table in (genes, peaks))
    chromosomes = Chromosomes.of([*of_genes, *of_peaks], aliases)
    genes, peaks = chromosomes.recode(genes), chromosomes.recode(peaks)
    n_genes, n_peaks = (np.bincount(t["chrom"].cat.codes, minlength=len(chromosomes.names)) for t in (genes, peaks))
    common = (n_genes > 0) & (n_peaks > 0)
    # A few scaffolds may be spelt alike although the chromosomes are not.
    if max(n_genes[common].sum() / len(genes), n_peaks[common].sum() / len(peaks)) < _LEAST_COMMON_SHARE:
        raise nothing_in_common("the peaks", of_peaks, of_genes)
    return genes, peaks, chromosomes


def nothing_in_common(what: str, theirs: Iterable[str], known: Iterable[str]) -> ValueError:
    """The error for a source none of whose chromosomes is known."""
    return ValueError(
        f"The chromosomes of {what} ({examples(theirs)}) and the known ones ({examples(known)}) have next to "
        f"nothing in common. {_REMEDY}"
    )
