"""The suite, and the check at first use, must notice a wrong kernel."""

import numpy as np
import pytest
from support.planted import compare, planted
from support.samples import make
from support.sanitizer import run_sanitized

import gpuclust
from gpuclust.backends.cuda.kernels import TENSOR
from gpuclust.backends.cuda.self_check import KernelCheckError

BUGS = {
    "one column too many": ("sums", "offset_of(j) >= stop", "offset_of(j) > stop", "forward"),
    "a span of features lost": ("tile", "start += Engine::SPAN", "start += 2 * Engine::SPAN", "forward"),
    "a stale prefetch": ("group_means", "fetch(is_last ? next : tile,", "fetch(tile,", "forward"),
    "no barrier after loading": ("sums", "__syncthreads();  // The stage is full.", "", "forward"),
    "no barrier before loading": ("tile", "__syncthreads();  // Everyone has", "//", "reversed"),
    "a total not reset": ("group_means", "note(total);\n                total = 0;", "note(total);", "forward"),
    "a lane ignored": ("extremes", "other = 0; other < LANES", "other = 1; other < LANES", "forward"),
    "low halves lost": ("tile", "mma(sums[each], high[each].halves, column[each / 2].low);", "", "forward", TENSOR),
    "close pairs not repaired": ("sums", "if (doubted) review", "if (false) review", "forward", TENSOR),
    "ties by position": ("neighbors", "ranks[column] < ranks[other]", "column < other", "forward"),
    "no barrier before the lists": ("neighbors", "__syncthreads();  // The board is full.", "", "forward"),
    "weights by row": ("tally", "weights[at]", "weights[members[at]]", "forward"),
    "a barrier that some threads miss": (
        "reduce_ranges",
        "__syncthreads();",
        "if (is_real) __syncthreads();",
        "forward",
    ),
}


def test_the_comparison_passes_without_a_bug():
    compare("sums", "offset_of(j) >= stop", "stop <= offset_of(j)", engine=TENSOR)


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug):
    with pytest.raises(AssertionError, match=r"Not equal to tolerance|different barriers|outside its range"):
        compare(*BUGS[bug])


def test_a_read_past_the_end_that_changes_no_result_is_caught():
    bug = "tile", "least(offset, width - 1 - first)", "offset"
    run = run_sanitized("-c", f"from support.planted import compare; compare(*{bug})")
    assert "heap-buffer-overflow" in run.stderr


@pytest.mark.parametrize(
    ("bug", "call"),
    [
        ("one column too many", lambda X, labels: gpuclust.dunn(X, labels, intra="average")),
        ("a span of features lost", lambda X, labels: gpuclust.pairwise_distances(X)),
        ("a total not reset", gpuclust.silhouette),
        ("a lane ignored", gpuclust.dunn),
    ],
)
def test_a_kernel_that_disagrees_never_yields_a_result(bug, call):
    with planted(*BUGS[bug][:3]), gpuclust.config_context(backend="cuda"):
        for _ in range(2):
            with pytest.raises(RuntimeError, match="disagrees with NumPy") as caught:
                call(*make("blobs", 20, 2, 2, np.float32))
            assert KernelCheckError in (caught.type, type(caught.value.__cause__))
