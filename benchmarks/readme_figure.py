"""Draw docs/images/overview.png, the README's figure, from simulated cells."""

from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image
from sklearn.decomposition import PCA

import mubench as mb

PATH = Path(__file__).parents[1] / "docs" / "images" / "overview.png"


def main():
    mdata = mb.pp.unpair(mb.datasets.simulate_multiome(2000, n_batches=1, rna_depth=300, atac_depth=300))
    mb.tl.unpaired_embed(mdata)
    mb.tl.ot_transfer(mdata, "cell_type")
    mb.tl.joint_umap(mdata)

    mb.tl.gene_activity(mdata)
    cells = mb.get.joint_adata(mdata, X="activity")
    pooled = PCA(20, random_state=0).fit_transform(cells.X.toarray())
    for name in ("rna", "atac"):
        mdata[name].obsm["X_pooled"] = pooled[(cells.obs["modality"] == name).to_numpy()]
    mb.tl.joint_umap(mdata, use_rep="X_pooled")

    figure, axes = plt.subplots(1, 3, figsize=(10, 2.9), layout="constrained")
    mb.pl.joint_embedding(mdata, "modality", basis="X_pooled_umap", size=2, ax=axes[0])
    mb.pl.joint_embedding(mdata, "modality", size=2, ax=axes[1])
    mb.pl.joint_embedding(mdata, "cell_type_joint", size=2, ax=axes[2])
    titles = ["Simulated cells, merely pooled", "After unpaired_embed", "Types after ot_transfer"]
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(title)
    figure.savefig(PATH, dpi=130)
    Image.open(PATH).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(PATH, optimize=True)


if __name__ == "__main__":
    main()
