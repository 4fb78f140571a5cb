"""What the host asks of the card. Each wait idles it, and so does a long run of small operations."""

import pytest
from support.samples import make

import gpuclust
from gpuclust.backends.cuda.device import DeviceModel
from gpuclust.engine import pruning

N, D, K = 1500, 4, 12
X, LABELS = make("blobs", N, D, K, "float32")
JOBS = {
    # The most launches, waits, array operations, and bytes for each row to the host and to the card.
    "dense silhouette": (lambda X: gpuclust.silhouette_score(X, LABELS), 1, 5, 50, 0.1, 9),
    "symmetric silhouette": (lambda X: gpuclust.silhouette_score(X, LABELS), 6, 3, 70, 0.1, 14),
    "pruned silhouette": (lambda X: gpuclust.silhouette_score(X, LABELS), 25, 30, 550, 0.1, 9),
    # The host plans which pairs of clusters are computed whole, from 16 bytes for each ordered pair.
    "pruned symmetric silhouette": (lambda X: gpuclust.silhouette_score(X, LABELS), 25, 30, 550, 16 * K**2 / N, 14),
    "dunn": (lambda X: gpuclust.dunn_score(X, LABELS), 6, 17, 110, 0.1, 9),
    # The labels come back, and the rows that the remark on scales looks at.
    "k-means": (lambda X: gpuclust.sweep(X, k=K, n_init=1, indices="inertia"), 90, 60, 1500, 9 + 4 * D, 9),
    # The rows go to the host once, to be cut into leaves, and the tree comes back. No round moves any.
    "spanning tree": (gpuclust.linkage, 60, 135, 1100, 33 + 4 * D, 9 + 8 * D),
}


@pytest.mark.parametrize("job", JOBS)
def test_counts_stay_within_their_budgets(emulated, monkeypatch, job):
    from gpuclust.backends.cuda.backend import CudaBackend

    is_pruned, is_symmetric = "pruned" in job, "symmetric" in job
    if is_pruned or is_symmetric:
        estimate_costs = DeviceModel.estimate_costs
        monkeypatch.setattr(
            DeviceModel, "estimate_costs", lambda *arguments: estimate_costs(*arguments)._replace(pair=1e3)
        )
    if is_pruned and not is_symmetric:
        monkeypatch.setattr(CudaBackend, "_find_pair_variant", lambda *arguments: None)
    if is_pruned:
        monkeypatch.setattr(CudaBackend, "estimate_group_costs", lambda backend, points, offsets: backend.costs(points))
        monkeypatch.setattr(pruning, "REQUEST_ENTRIES", 0)
    (work, *budgets), placed = JOBS[job], CudaBackend().asarray(X)
    for _ in ("The first use checks the kernels.", "This one counts."):
        emulated.counts.clear()
        work(placed)
    counts = emulated.counts
    spent = [counts[key] for key in ("launches", "waits", "operations")]
    spent += [counts[key] / N for key in ("bytes_to_host", "bytes_to_device")]
    assert all(0 < used <= budget for used, budget in zip(spent, budgets, strict=True)), spent
    assert any(name.startswith("sums") for name in counts) == (job == "pruned silhouette")
    assert any(name.startswith("sum_group_pairs") for name in counts) == is_symmetric
