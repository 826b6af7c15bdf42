"""A cohort's clusters, drivers and outcome as one HTML file."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from mudata import MuData

from mubench import pl
from mubench._access.store import read_record
from mubench._files import FilePath, check_destination
from mubench.get._drivers import drivers
from mubench.io._html import encoded_png, write_page

_MOST_FACTORS, _MOST_ROWS = 4, 20


def write_cohort_report(
    mdata: MuData,
    path: FilePath,
    key: str = "gaudi",
    *,
    color: Sequence[str] = (),
    notes: Sequence[str] = (),
    title: str = "Subgroups of the cohort",
) -> None:
    """Write a result's clusters and drivers, and its analyses that are stored under their default keys, as one page.

    Parameters
    ----------
    mdata
        A cohort, after :func:`mubench.tl.gaudi` or :func:`mubench.tl.factorize`.
    path
        The `.html` file, which needs no other. It is written under a temporary name and then moved.
    key
        The result's name.
    color
        Further columns of `obs` by which to colour the samples.
    notes
        Lines to show at the end, such as the log.
    title
        The page's heading.

    Examples
    --------
    >>> import tempfile
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(100)
    >>> mb.tl.gaudi(mdata)
    >>> mb.tl.survival(mdata)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mb.io.write_cohort_report(mdata, f"{folder}/report.html")
    """
    check_destination(path)
    entry, clusters = read_record(mdata.uns, key, "mb.tl.gaudi"), mdata.obs[key]
    analyses = {name: mdata.uns.get(f"{key}_{name}") for name in ("survival", "cox", "clinical", "de")}
    enriched = [name for name in (f"{key}_enrichment", f"{key}_de_enrichment") if name in mdata.uns]
    has_weights = any(name.startswith(f"{key}_") for adata in mdata.mod.values() for name in adata.varm)
    explained = drivers(mdata, key, top=1)["factor"].unique()[:_MOST_FACTORS] if has_weights else []
    shown = (key, *color) if mdata.obsm[f"X_{key}"].shape[1] > 1 else ()
    figures = {
        "clusters": [_image(pl.factors, mdata, key, color=column) for column in shown],
        "drivers": [_image(pl.importances, mdata, key, factor=factor) for factor in explained],
        "survival": [
            _image(pl.kaplan_meier, mdata, f"{key}_survival", extremes=extremes)
            for extremes in ((True, False) if analyses["survival"] else ())
        ],
        "de": [_image(pl.volcano, mdata, f"{key}_de")] if analyses["de"] else [],
        "enrichment": [_image(pl.enrichment, mdata, name) for name in enriched],
    }
    write_page(
        path,
        "_cohort_report.html",
        {"shown": _shown},
        title=title,
        entry=entry,
        n_samples=int(clusters.notna().sum()),
        sizes=clusters.value_counts(sort=False).rename_axis("cluster").rename("samples").reset_index(),
        figures=figures,
        enrichment=[mdata.uns[name]["table"].nsmallest(_MOST_ROWS, "p_value") for name in enriched],
        notes=notes,
        **analyses,
    )


def _image(plot: Callable[..., Any], *arguments: Any, **options: Any) -> dict[str, str]:
    ax = plot(*arguments, **options)
    return {"data": encoded_png(ax.figure), "about": f"{plot.__name__}: {ax.get_title()}"}


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return ", ".join(map(str, value))
    if not isinstance(value, float | np.floating):
        return str(value)
    if not np.isfinite(value):
        return "–" if np.isnan(value) else "not reached"
    return f"{value:.0f}" if abs(float(value)) >= 100 else f"{value:.3g}"
