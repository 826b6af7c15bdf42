"""Our UMAP layout beside umap-learn: time of the first and second call, and quality.

python benchmarks/umap_layout.py [--cells 20000]
"""

import argparse

import numpy as np
from harness import report, seconds
from sklearn.datasets import load_digits, make_blobs
from sklearn.manifold import trustworthiness

from mubench._math.layout import umap
from mubench._math.neighbors import nearest


def ours(x):
    return umap(x, rng=np.random.default_rng(0))


def umap_learn(x):
    from umap import UMAP

    return UMAP(random_state=0, n_jobs=1).fit_transform(x)  # a seed limits it to one thread


def measure(name, lay_out, x, calls):
    layouts = []
    times = {call: seconds(lambda: layouts.append(lay_out(x))) for call in calls}
    sample = slice(None, None, max(len(x) // 2000, 1))
    report(
        f"{lay_out.__name__}, {name}",
        **times,
        trustworthiness=f"{trustworthiness(x[sample], layouts[-1][sample], n_neighbors=15):.4f}",
        spacing=float(np.median(nearest(layouts[-1], k=5).distances)),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=20_000, help="the size of the large input; 0 skips it")
    n_cells = parser.parse_args().cells
    for implementation in ours, umap_learn:
        measure("1,797 digits", implementation, load_digits().data, ["first_s", "second_s"])
        if n_cells:
            blobs = make_blobs(n_cells, 30, centers=20, cluster_std=3, random_state=0)[0]
            measure(f"{n_cells:,} simulated cells", implementation, blobs, ["first_s", "second_s"])
