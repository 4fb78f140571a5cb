"""NVRTC, the compiler that CuPy uses, takes every variant for each generation of card. It needs no GPU."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.nvrtc import compile_for
from support.targets import need

from gpuclust.backends.cuda.kernels import SETUP_VARIANTS, STORE_PAIRS, SUM_PAIRS, VARIANTS, source

ALL_VARIANTS = VARIANTS + SETUP_VARIANTS
KERNELS = sorted({variant.kernel for variant in ALL_VARIANTS})
ARCHITECTURES = ["sm_75", "sm_80", "sm_90"]


@pytest.fixture(autouse=True, scope="module")
def _nvrtc():
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except Exception as error:
        need("nvrtc", False, f"NVRTC is not installed: {error}")


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_variant_compiles_without_spills(kernel):
    """The pair kernels use local memory for partial sums and inexact pairs, and may spill a few registers."""
    names = [str(variant) for variant in ALL_VARIANTS if variant.kernel == kernel]
    array_bytes, max_spill_bytes = (544, 256) if kernel in (SUM_PAIRS, STORE_PAIRS) else (0, 0)
    with ThreadPoolExecutor() as pool:
        for compiled in pool.map(lambda architecture: compile_for(architecture, source(kernel), names), ARCHITECTURES):
            assert len(compiled.parse_counts("registers")) == len(names)
            assert max(compiled.parse_counts("bytes spill stores")) <= max_spill_bytes, compiled.log
            assert max(compiled.parse_counts("bytes stack frame")) <= array_bytes + max_spill_bytes, compiled.log
            assert "warning" not in compiled.log


def test_a_spill_would_be_seen():
    register_limited_source = source("sums").replace("Engine<T, Form>::RESIDENT)", "4)")
    compiled = compile_for("sm_90", register_limited_source, ["sums<double, Differences, Euclidean>"])
    assert max(compiled.parse_counts("bytes spill stores")) > 256
