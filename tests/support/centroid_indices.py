"""Inertia, Calinski-Harabasz and Davies-Bouldin under any metric with centroids, from their definitions."""

import numpy as np
from scipy.spatial.distance import cdist


def embed_rows(X, metric):
    """Return the rows whose means are the centroids under ``metric``."""
    X = np.asarray(X, float)
    if metric == "correlation":
        X = X - X.mean(axis=1, keepdims=True)
    if metric in ("cosine", "correlation"):
        return X / np.linalg.norm(X, axis=1, keepdims=True)
    if metric == "mahalanobis":
        return X @ np.linalg.cholesky(np.linalg.inv(np.cov(X.T)))
    return X / X.std(axis=0, ddof=1) if metric == "seuclidean" else X


def compute_centroid_indices(X, labels, metric):
    rows, norm = embed_rows(X, metric), {"manhattan": "cityblock", "chebyshev": "chebyshev"}.get(metric, "euclidean")
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    cluster_count = len(sizes)
    centroids = np.array([rows[codes == code].mean(axis=0) for code in range(cluster_count)])
    radii = cdist(rows, centroids, norm)[np.arange(len(rows)), codes]
    inertia = radii @ radii
    between = sizes @ cdist(centroids, [rows.mean(axis=0)], norm)[:, 0] ** 2
    mean_radii = np.bincount(codes, radii) / sizes
    separations = cdist(centroids, centroids, norm) + np.diag(np.full(cluster_count, np.inf))
    return {
        "inertia": inertia,
        "calinski_harabasz": between / (cluster_count - 1) / (inertia / (len(rows) - cluster_count)),
        "davies_bouldin": ((mean_radii[:, None] + mean_radii) / separations).max(axis=1).mean(),
    }
