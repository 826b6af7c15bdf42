"""A cohort's clusters, drivers and outcome as one HTML file."""

import base64
from collections.abc import Callable, Sequence
from importlib.resources import files
from io import BytesIO
from typing import Any

import jinja2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from mudata import MuData

import mubench
from mubench import pl
from mubench._access.store import read_record
from mubench._files import FilePath, atomic_path, check_destination
from mubench.get._drivers import drivers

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
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["shown"] = _shown
    template = files("mubench.io").joinpath("_cohort_report.html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        title=title,
        version=mubench.__version__,
        entry=entry,
        n_samples=int(clusters.notna().sum()),
        sizes=clusters.value_counts(sort=False).rename_axis("cluster").rename("samples").reset_index(),
        figures=figures,
        enrichment=[mdata.uns[name]["table"].nsmallest(_MOST_ROWS, "p_value") for name in enriched],
        notes=notes,
        **analyses,
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _image(plot: Callable[..., Any], *arguments: Any, **options: Any) -> dict[str, str]:
    ax, buffer = plot(*arguments, **options), BytesIO()
    ax.figure.savefig(buffer, format="png", dpi=130)
    plt.close(ax.figure)
    return {"data": base64.b64encode(buffer.getvalue()).decode(), "about": f"{plot.__name__}: {ax.get_title()}"}


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return ", ".join(map(str, value))
    if not isinstance(value, float | np.floating):
        return str(value)
    return (
        "–"
        if pd.isna(value)
        else "not reached"
        if np.isinf(value)
        else f"{value:.0f}"
        if abs(float(value)) >= 100
        else f"{value:.3g}"
    )
