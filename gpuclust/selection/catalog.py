"""The names of the indices, which way each points, and which of them a run computes."""

from collections.abc import Iterable
from typing import Any

from gpuclust.indices.dunn_parts import SEPARATIONS, SPREADS

DEFAULT = ("silhouette", "dunn", "calinski_harabasz", "davies_bouldin", "inertia")
AGAINST_TRUTH = ("purity", "purity_clustered", "ari", "nmi")
BY_REFITTING = ("gap", "stability")
LOWER_IS_BETTER = ("davies_bouldin", "inertia")
DUNN_VARIANTS = {"dunn": ("single", "diameter")} | {
    f"dunn:{inter}/{intra}": (inter, intra) for inter in SEPARATIONS for intra in SPREADS
}


def read_indices(given: Any, has_truth: bool, is_sampled: bool, has_density: bool) -> tuple[str, ...]:
    """The Dunn index and DBCV cannot be sampled, so a sampled run has them only on request."""
    if given is None:
        given = [name for name in DEFAULT + ("dbcv",) * has_density if not (is_sampled and name in ("dunn", "dbcv"))]
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    known = (*DEFAULT, "dbcv", *AGAINST_TRUTH, *BY_REFITTING)
    for name in names or [names]:
        if name not in (*known, *DUNN_VARIANTS):
            raise ValueError(
                f"indices must be among {', '.join(known)}, or a Dunn variant such as dunn:average/centroid; "
                f"got {name!r}."
            )
        if name in AGAINST_TRUTH and not has_truth:
            raise ValueError(f"The index {name} compares with the true classes. Pass them as truth=.")
    if has_truth and not set(names) & set(AGAINST_TRUTH):
        names += AGAINST_TRUTH
    return tuple(dict.fromkeys(names))
