"""The steps of `linked_ot`."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from mubench._math.cluster import kmeans
from mubench._math.dense import group_sums, inverse_root, softmax_rows, unit_rows
from mubench._math.normalise import standardise
from mubench._math.sparse import column_counts, column_moments, matmul, reciprocal, rmatmul, row_sums, scale, with_data
from mubench._math.svd import as_operator, truncated_svd
from mubench._math.transport import sinkhorn


def shrunk(u, s):
    keep = s > 1e-3 * s[0]
    share = np.sqrt(1 - (s[-1] / s) ** 2) if len(s) >= 50 else np.ones(len(s))
    return (u * np.sqrt(len(u)) * share)[:, keep].astype(np.float64)


def reduce_rna(expression, rng):
    values = scale(expression, columns=reciprocal(np.sqrt(column_moments(expression)[1])))
    u, s, _ = truncated_svd(as_operator(values, column_moments(values)[0]), 50, rng, oversampling=4)
    return shrunk(u, s)


def weigh_peaks(counts):
    x = with_data(counts, np.log1p(counts.data))
    x = scale(x, columns=np.sqrt(counts.shape[0] / (column_counts(counts) + 10)))
    return scale(x, rows=reciprocal(np.sqrt(row_sums(x, 2))))


def residual(x, design, w):
    return x - design @ np.linalg.lstsq(design.T * w @ design, design.T * w @ x)[0]


def reduce_atac(x, design, rng):
    u, s, _ = truncated_svd(x, 51, rng, oversampling=4)
    u, s, _ = np.linalg.svd(residual(u * s, design, np.ones(len(u))), full_matrices=False)
    return shrunk(u[:, :50], s[:50])


def rewhiten(x, w):
    c = x - w @ x
    return c @ inverse_root(c.T * w @ c) * x.std(axis=0)


def loadings(z, x, w):
    a = rmatmul(z, x * w[:, None]) * reciprocal(column_moments(z, w)[1])[:, None]
    return a - a.mean(axis=0)


def align(zr, za, y, lsi, wr, wa, sign):
    y, lsi = rewhiten(y, wr), rewhiten(lsi, wa)
    a, b = loadings(zr, y, wr), sign * loadings(za, lsi, wa)
    u, s, vt = np.linalg.svd(a.T @ b, full_matrices=False)
    f = (s / s[0]) ** 0.25
    return y @ u * f, lsi @ vt.T * f, y, a


def metacells(x, k, rng):
    return kmeans(unit_rows(x).astype(np.float32), max(min(k, len(x) // 4), 2), rng, max_iter=10, spread=k < 100)


def means(x, groups, w):
    k = groups.max() + 1
    return group_sums(x * w[:, None], groups, k) / np.bincount(groups, w)[:, None]


def balance(sr, sa, rng):
    sr, sa = sr[:, :14], sa[:, :14]
    groups = metacells(sr, 60, rng)
    p = np.bincount(groups) / len(groups)
    c = means(sr, groups, np.ones(len(sr)))
    n = len(sa)
    shares, offset, gain, cov = np.full(len(p), 1 / len(p)), 0.0, 0.8, np.atleast_2d(np.cov(sa.T)) / 2
    sa32, second, mean = sa.astype(np.float32), sa.T @ sa / n, sa.mean(0)
    for _ in range(60):
        mu = c * gain + offset
        pm = np.linalg.solve(cov + 1e-6 * np.eye(len(cov)), mu.T)
        t = softmax_rows(sa32 @ pm.astype(np.float32) + (np.log(shares) - (mu.T * pm).sum(0) / 2).astype(np.float32))
        q, sx = t.mean(0, dtype=np.float64), (t.T @ sa32) / n
        cc = c - q @ c
        gain = (cc * sx).sum(0) / (q @ cc**2 + 1e-12)
        offset = mean - gain * (q @ c)
        mu = c * gain + offset
        cov = second - mu.T @ sx - sx.T @ mu + mu.T * q @ mu
        shares = 0.9 * q + 0.1 * p
    k = np.exp((unit_rows(c) @ unit_rows(c).T - 1) / 0.05)
    root = np.sqrt(np.clip((k @ q) / (k @ p), 1 / 30, 30))
    wr, wa = root[groups], t @ (1 / root)
    return wr / wr.sum(), wa / wa.sum()


def fit(expression, shared, activity, counts, depth, sign, rng, n_comps=20):
    y0 = reduce_rna(expression, rng)[:, :n_comps]
    x = weigh_peaks(counts)
    design = np.column_stack([np.ones(len(depth)), np.log(depth) - np.log(depth).mean()])
    lsi = reduce_atac(x, design, rng)
    zr, za = standardise(shared)[0], standardise(activity)[0]
    wr, wa = np.full(len(y0), 1 / len(y0)), np.full(len(lsi), 1 / len(lsi))
    sr, sa, y, a = align(zr, za, y0, lsi, wr, wa, sign)
    for _ in range(3):
        wr, wa = balance(sr, sa, rng)
        sr, sa, y, a = align(zr, za, y0, lsi, wr, wa, sign)
    groups = metacells(sr, 300, rng)
    p, c = np.bincount(groups, wr), means(y, groups, wr)
    within = (y - c[groups]).T * wr @ (y - c[groups])
    logits = (unit_rows(sa) @ unit_rows(means(sr, groups, wr)).T / 0.1).astype(np.float32)
    g = residual(matmul(za, a * reciprocal(column_moments(za, wa)[1])[:, None]), design, wa)
    for _ in range(6):
        t = softmax_rows(logits)
        t *= sinkhorn(t, wa.astype(np.float32), p.astype(np.float32), steps=30, column_exponent=0.5 + 0.5).columns
        t /= t.sum(1, keepdims=True)
        e = t @ c.astype(np.float32)
        e = e - wa @ e
        ew = residual(e, design, wa) * wa[:, None] * len(wa)
        f = np.hstack([g, residual(matmul(x, rmatmul(x, ew)) - ew, design, wa)])
        f /= np.sqrt(wa @ f**2) + 1e-12
        f = f @ inverse_root(f.T * wa @ f)
        q = wa.astype(np.float32) @ t
        cc = c - q @ c
        white = inverse_root(cc.T * q @ cc + within / 2)
        u, r, vt = np.linalg.svd(white @ (e.T * wa @ f), full_matrices=False)
        r = np.minimum(r, 0.98)
        cm, ca = cc @ white @ u * r, f @ vt.T
        logits = (ca / (1 - r**2)).astype(np.float32) @ cm.T.astype(np.float32)
        logits -= (cm**2 / (1 - r**2)).sum(1) / 2
    cr = (y - q @ c) @ white @ u
    return [np.hstack([unit_rows(v * r**1.5), unit_rows(s)]) for v, s in ((cr, sr), (ca, sa))]
