"""Every public name."""

from gpuclust.clusterers.linkage import linkage
from gpuclust.indices.calinski_harabasz import calinski_harabasz_score
from gpuclust.indices.davies_bouldin import davies_bouldin_score
from gpuclust.indices.dbcv import DBCV, dbcv, dbcv_score
from gpuclust.indices.dunn import Dunn, dunn, dunn_score, dunn_table
from gpuclust.indices.inertia import inertia
from gpuclust.indices.k_distances import k_distances
from gpuclust.indices.pairwise import pairwise_distances, pairwise_distances_chunked
from gpuclust.indices.purity import purity_score
from gpuclust.indices.silhouette import silhouette, silhouette_samples, silhouette_score
from gpuclust.indices.silhouette_result import Silhouette
from gpuclust.runtime.config import config_context, get_config, set_config
from gpuclust.selection.candidate import Candidate
from gpuclust.selection.evaluate import evaluate
from gpuclust.selection.report import Report, load_report
from gpuclust.selection.scorer import scorer
from gpuclust.selection.sweep import sweep

__all__ = [
    "DBCV",
    "Candidate",
    "Dunn",
    "Report",
    "Silhouette",
    "calinski_harabasz_score",
    "config_context",
    "davies_bouldin_score",
    "dbcv",
    "dbcv_score",
    "dunn",
    "dunn_score",
    "dunn_table",
    "evaluate",
    "get_config",
    "inertia",
    "k_distances",
    "linkage",
    "load_report",
    "pairwise_distances",
    "pairwise_distances_chunked",
    "purity_score",
    "scorer",
    "set_config",
    "silhouette",
    "silhouette_samples",
    "silhouette_score",
    "sweep",
]
