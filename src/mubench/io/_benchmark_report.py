"""A benchmark as one HTML file."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from mubench._benchmark.jobs import OK
from mubench._benchmark.overview import entry_label, overview
from mubench._benchmark.ranking import Unit, can_rank
from mubench._benchmark.table import NONE
from mubench._files import FilePath, check_destination
from mubench.get._benchmark import Results, benchmark, recommendation
from mubench.io._html import encoded_png, write_page
from mubench.pl._benchmark_curves import benchmark_radar, benchmark_scenarios, benchmark_tradeoff
from mubench.pl._style import SCORE_COLORMAP

_SECTIONS: dict[Unit, str] = {"pipeline": "Pipelines", "embedding": "Embeddings", "linking": "Gene activities"}


def write_benchmark_report(
    mdata: Results, path: FilePath, *, title: str = "Integration benchmark", key: str = "benchmark"
) -> None:
    """Write the recommendation, sortable rankings, figures and every failure's reason as one self-contained page.

    Parameters
    ----------
    mdata
        As in :func:`mubench.get.ranking`.
    path
        The `.html` file. It is written under a temporary name and then moved.
    title
        The page's heading.
    key
        The result's key in `uns`: `"evaluation"` for that of :func:`mubench.tl.evaluate`.

    Examples
    --------
    >>> import tempfile
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.benchmark(mdata, embeddings=["linked_ot"], label_key="cell_type")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mb.io.write_benchmark_report(mdata, f"{folder}/report.html")
    """
    check_destination(path)
    table = benchmark(mdata, key=key)
    plain = table[table["scenario"] == NONE]
    sources: dict[str, Any] = mdata if isinstance(mdata, dict) else {"": mdata}
    write_page(
        path,
        "_benchmark_report.html",
        title=title,
        recommendation=recommendation(table),
        rankings=[_ranking(plain, by) for by in _SECTIONS if can_rank(plain, by)],
        figures=_figures(table),
        problems=_problems(table),
        records={name: _record(it.uns[key]) for name, it in sources.items() if not isinstance(it, pd.DataFrame)},
    )


def _ranking(table: pd.DataFrame, by: Unit) -> dict[str, Any]:
    view, shades = overview(table, by, "balanced"), plt.get_cmap(SCORE_COLORMAP)

    def cell(text: str, raw: float, scaled: float) -> dict[str, Any]:
        style = f"background:{to_hex(shades(scaled))};color:{'#fff' if scaled < 0.55 else '#000'}"
        return {"text": text, "value": "" if np.isnan(raw) else raw, "style": "" if np.isnan(scaled) else style}

    rows = [
        {
            "entry": entry,
            "label": entry_label(name, entry),
            "cells": map(cell, view.text.loc[name], view.raw.loc[name], view.scaled.loc[name]),
        }
        for name, entry in view.ranking.iterrows()
    ]
    repeated = view.ranking["p_value"].notna().any()
    return {
        "by": by,
        "title": _SECTIONS[by],
        "columns": view.titles.values(),
        "rows": rows,
        "repeated": repeated,
    }


def _figures(table: pd.DataFrame) -> dict[str, str]:
    plots: dict[str, Any] = {}
    if table.loc[~table["control"], "status"].eq(OK).any():
        plots["The leading pipelines by aspect, as shares of the best"] = benchmark_radar
        if table["seconds"].notna().any():
            plots["Quality against time"] = benchmark_tradeoff
        if table["scenario"].ne(NONE).any():
            plots["Under stress"] = benchmark_scenarios
    return {caption: encoded_png(plot(table).figure, bbox_inches="tight") for caption, plot in plots.items()}


def _problems(table: pd.DataFrame) -> list[tuple[Any, ...]]:
    """Each reason once, with the pipelines that it concerns."""
    rows = table[table["status"] != OK]
    metrics = rows["metric"].where(rows["status"] == "undefined", "all")
    groups = rows.groupby(["status", metrics, "scenario", "reason"], sort=False)["pipeline"].unique()
    return [(*about, ", ".join(pipelines)) for about, pipelines in groups.items()]


def _record(entry: Mapping[str, Any]) -> dict[str, Any]:
    types = entry.get("cell_types", pd.DataFrame())
    return {"params": entry["params"], "left_out": entry.get("left_out", {}), "types": types.to_numpy().tolist()}
