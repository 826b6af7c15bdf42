"""The default pipeline's accuracy on real data, with the pairing hidden.

python accuracy.py [matched] [peers] [skewed] [unknown] [diagnosis] [query] [subsampled]
"""

import sys
import warnings

import mudata as md
import numpy as np
from harness import CORTEX, DATA, PBMC, load, report
from scipy.stats import spearmanr
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import mubench as mb

HISTONE, KIDNEY = "pairedtag_h3k4me3", "scicar_kidney"


def sides(paired, rna=slice(None), atac=slice(None), seed=0):
    """Some cells of each modality, shuffled and renamed."""
    mdata = md.MuData({"rna": paired["rna"][rna].copy(), "atac": paired["atac"][atac].copy()})
    mdata.uns = dict(paired.uns)
    return mb.pp.unpair(mdata, rng=seed)


def main_job(mdata):
    """Embed and transfer; returns whether each ATAC cell's best guess is right."""
    mb.tl.unpaired_embed(mdata)
    mb.tl.ot_transfer(mdata, "cell_type")
    return mdata["atac"].obs["cell_type_best"].to_numpy(str) == mdata["atac"].obs["cell_type"].to_numpy(str)


def vote(rna, atac):
    voters = KNeighborsClassifier(15, metric="cosine").fit(rna.obsm["X_joint"], rna.obs["cell_type"].to_numpy(str))
    truth, guess = atac.obs["cell_type"].to_numpy(str), voters.predict(atac.obsm["X_joint"])
    return {"accuracy": (truth == guess).mean(), "balanced": balanced_accuracy_score(truth, guess)}


def foscttm(mdata):
    return mb.metrics.foscttm(
        *(a.obsm["X_joint"][np.argsort(a.obs["pair_id"].to_numpy(str))] for a in mdata.mod.values())
    )


def calibration_error(confidence, right):
    return np.abs(np.bincount(np.minimum(confidence * 10, 9).astype(int), confidence - right)).sum() / len(right)


def thinned(paired, share):
    shallow = paired.copy()
    counts = shallow["atac"].X
    counts.data = np.random.default_rng(0).binomial(counts.data, share).astype(counts.dtype)
    return shallow


def report_mean(task, rows):
    report(task, **{name: f"{np.mean([row[name] for row in rows]):.4f}" for name in rows[0]})


def matched():
    for name in (PBMC, CORTEX, HISTONE):
        paired, rows = load(name), []
        for seed in range(3):
            right = main_job(mdata := sides(paired, seed=seed))
            confidence = mdata["atac"].obs["cell_type_confidence"].to_numpy()
            rows.append(
                {"foscttm": foscttm(mdata), **vote(mdata["rna"], mdata["atac"]), "transfer": right.mean()}
                | {"calibration error": calibration_error(confidence, right), "AUC": roc_auc_score(right, confidence)}
                | {"unknown": (mdata["atac"].obs["cell_type_pred"] == "unknown").mean()}
            )
        report_mean(f"{name}, three shuffles", rows)


def peers():
    """Embeddings that the published tools made, by the same measures."""
    for path in sorted((DATA / "peers").glob("*.npz")):
        paired, stored = load(path.stem.split("_", 1)[1]), np.load(path)
        for name, side in paired.mod.items():
            side.obsm["X_joint"] = stored[name]
        report(
            path.stem, foscttm=mb.metrics.foscttm(stored["rna"], stored["atac"]), **vote(paired["rna"], paired["atac"])
        )


def skewed():
    """Different cells per side; the six largest types thinned to a fifth, RNA losing the first, third and fifth."""
    for name in (PBMC, CORTEX):
        paired = load(name)
        types = paired["rna"].obs["cell_type"]
        largest = types.value_counts().index[:6]
        for task, losses in (("even halves", ([], [])), ("skewed", (largest[0::2], largest[1::2]))):
            rows = []
            for seed in range(5):
                rng = np.random.default_rng(seed)
                halves = np.array_split(rng.permutation(len(types)), 2)
                kept = [
                    half[~types.iloc[half].isin(lost).to_numpy() | (rng.random(len(half)) < 0.2)]
                    for half, lost in zip(halves, losses, strict=True)
                ]
                rows.append({"accuracy": main_job(sides(paired, *kept, seed)).mean()})
            report_mean(f"{name}, {task}, five splits", rows)


def unknown():
    lineages = {PBMC: ["NK", " B ", "monocytes", "DC", "naive CD8"], CORTEX: ["^In", "Oli|OPC", "Ast"]}
    for name, patterns in lineages.items():
        paired = load(name)
        for pattern in patterns:
            rows = []
            for seed in range(6 if pattern == "NK" else 2):
                mdata = sides(paired, ~paired["rna"].obs["cell_type"].str.contains(pattern).to_numpy(), seed=seed)
                main_job(mdata)
                obs = mdata["atac"].obs
                flagged, removed = obs["cell_type_pred"] == "unknown", obs["cell_type"].str.contains(pattern)
                rows.append({"found": flagged[removed].mean(), "others flagged": flagged[~removed].mean()})
            report_mean(f"{name} without {pattern!r}", rows)


def diagnosis():
    def judged(task, mdata):
        accuracy = main_job(mdata).mean()
        mb.tl.diagnose(mdata)
        found = mdata.uns["diagnosis"]
        report(
            task,
            accuracy=accuracy,
            **{key: found[key] for key in ("verdict", "score", "link_z", "direction", "agreement")},
        )
        return accuracy, found["score"]

    for name in (KIDNEY, HISTONE):
        judged(name, sides(load(name)))
    permuted = sides(load(PBMC))
    permuted["atac"].X = permuted["atac"].X[:, np.random.default_rng(0).permutation(permuted["atac"].n_vars)]
    judged("PBMC with permuted peak names", permuted)
    for name, shares in ((PBMC, (1, 0.3, 0.1, 0.03, 0.01, 0.003)), (CORTEX, (1, 0.6, 0.35, 0.2, 0.1))):
        paired = load(name)
        series = [judged(f"{name} at {share:.1%} depth", sides(thinned(paired, share))) for share in shares]
        report(f"{name}, score against accuracy", spearman=float(spearmanr(*zip(*series, strict=True)).statistic))


def query():
    """A fifth of one modality's cells, mapped into an embedding of the rest or fitted with it."""
    for name in (PBMC, CORTEX):
        paired = load(name)
        new = np.random.default_rng(0).random(paired.n_obs) < 0.2
        main_job(without := sides(paired, ~new, ~new))
        for modality in ("atac", "rna"):
            main_job(refit := sides(paired, **{"rna": ~new, "atac": ~new, modality: slice(None)}))
            is_new = {
                key: side.obs["pair_id"].isin(paired.obs_names[new]).to_numpy() for key, side in refit.mod.items()
            }
            refitted = vote(refit["rna"][~is_new["rna"]], refit[modality][is_new[modality]])
            mapped = vote(without["rna"], mb.tl.map_query(without, paired[modality][new].copy(), copy=True))
            report(f"{name}, new {modality} cells", mapped=mapped["accuracy"], refitted=refitted["accuracy"])


def subsampled():
    """Half the features, beside two published methods."""
    for name in (PBMC, CORTEX):
        paired, rng = load(name), np.random.default_rng(0)
        fewer = md.MuData({key: side[:, rng.random(side.n_vars) < 0.5].copy() for key, side in paired.mod.items()})
        fewer.uns = dict(paired.uns)
        for method in ("linked_ot", "cca", "harmony"):
            mb.tl.unpaired_embed(mdata := sides(fewer), method)
            report(f"{name}, half the features, {method}", foscttm=foscttm(mdata), **vote(mdata["rna"], mdata["atac"]))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (matched, peers, skewed, unknown, diagnosis, query, subsampled)}
    for part in sys.argv[1:] or parts:
        parts[part]()
