"""Time all that works on a large joint embedding: `python large_embedding.py FILE.h5mu [label_key [call ...]]`.

The file needs `X_joint` and transferred labels. It is opened backed, and is not changed.
"""

import resource
import sys
from functools import partial
from io import BytesIO

import matplotlib.pyplot as plt
import mudata as md
from harness import report, seconds

import mubench as mb


def time_calls(mdata, label_key="cell_type", only=()):
    """Print and return each call's seconds, with the peak memory so far and a figure's size. Results are stored."""
    x, y = mdata["rna"].obsm["X_joint"], mdata["atac"].obsm["X_joint"]
    types = mdata["rna"].obs[label_key]
    calls = {
        "get.joint_adata": partial(mb.get.joint_adata, mdata),
        "tl.joint_umap": partial(mb.tl.joint_umap, mdata),
        "tl.joint_leiden": partial(mb.tl.joint_leiden, mdata),
        "tl.diagnose": partial(mb.tl.diagnose, mdata),
        "pl.joint_embedding": partial(mb.pl.joint_embedding, mdata),
        "pl.embedding_grid": partial(mb.pl.embedding_grid, mdata, "X_joint", label_key=label_key),
        "pl.confusion": partial(mb.pl.confusion, mdata, label_key),
        "pl.diagnosis": partial(mb.pl.diagnosis, mdata),
        "pl.lorenz": partial(mb.pl.lorenz, mdata),
        "metrics.foscttm": partial(mb.metrics.foscttm, x[: len(y)], y[: len(x)]),
        "metrics.silhouette": partial(mb.metrics.silhouette, x, types),
        "tl.evaluate": partial(mb.tl.evaluate, mdata, label_key=label_key),
    }
    times = {}
    for name in only or calls:
        pdf = BytesIO()
        times[name] = seconds(partial(_save, calls[name], pdf) if name.startswith("pl.") else calls[name])
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        report(name, seconds=times[name], peak_gb=peak_gb, **({"pdf_mb": pdf.tell() / 1e6} if pdf.tell() else {}))
    return times


def _save(plot, file):
    figure = plot().figure
    figure.savefig(file, format="pdf", dpi=200)
    plt.close(figure)


if __name__ == "__main__":
    time_calls(md.read_h5mu(sys.argv[1], backed="r"), *sys.argv[2:3], only=sys.argv[3:])
