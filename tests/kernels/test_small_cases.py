"""Each kernel on cases small enough for a sanitizer, which other tests run this file under."""

import sys
from contextlib import nullcontext

import pytest
from support.operations import OPERATIONS, Case
from support.oracle import DTYPES


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_small_cases(cuda, operation, dtype):
    # CuPy's pool rounds allocations up, which would hide an overrun.
    unpooled = sys.modules["cupy"].cuda.using_allocator(None) if cuda.name == "gpu" else nullcontext()
    with unpooled, cuda.backend() as backend:
        for sizes, d in ([1, 1], 1), ([3, 130, 1, 5], 19), ([30, 2, 35], 130):
            Case(backend, sizes, d, dtype=dtype).check(operation)
