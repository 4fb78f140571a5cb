"""What only the emulator can show: other thread orders, stray reads, and offsets past 32 bits."""

import mmap
import sys

import numpy as np
import pytest
from support import cupy_stand_in, emulator
from support.operations import OPERATIONS, Case
from support.oracle import DTYPES
from support.sanitizer import run_sanitized

from gpuclust.backends.choice import choose_backend
from gpuclust.backends.cuda.kernels import Variant
from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import FLOAT32, Points


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("order", list(emulator.ORDERS)[1:])
def test_thread_orders(emulated, order, operation, dtype):
    emulated.order = order
    with choose_backend("cuda", None) as backend:
        for sizes, d in ([70, 1, 200, 2], 2), ([3, 130, 5], 37), ([1100, 1, 70], 3):
            Case(backend, sizes, d, dtype=dtype).check(operation)


def test_address_sanitizer_finds_nothing():
    run = run_sanitized("-m", "pytest", "-sq", "-m", "on_emulated", "tests/kernels/test_small_cases.py")
    assert run.returncode == 0, run.stdout + run.stderr
    assert f"{2 * len(OPERATIONS)} passed" in run.stdout


def untouched(shape, dtype):
    """Zeros that take no memory until they are written."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    no_reserve = 0x4000
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE | no_reserve), dtype).reshape(shape)


def test_points_past_32_bit_offsets(emulated):
    n, d = 2**32 + 5, 4
    values = untouched((n, d), np.float32)
    values[-3:, :2] = [[1, 1], [4, 5], [7, 9]]
    with choose_backend("cuda", None) as backend:
        points = Points(cupy_stand_in.ndarray(values), Form.EUCLIDEAN, FLOAT32)
        rows, groups, starts, stops = (backend.asarray(np.array([each])) for each in (n - 3, 1, n - 2, n))
        assert backend.sums(points, np.array([0, n - 2, n]), rows, groups).tolist() == [15]
        assert [each.tolist() for each in backend.extremes(points, rows, starts, stops, True)] == [[100], [n - 1]]


def test_results_past_32_bit_offsets(emulated):
    launch = sys.modules["gpuclust.backends.cuda.launch"].launch
    n, tiles = 70_000, 547
    points, out = (
        cupy_stand_in.asarray(np.arange(n, dtype=np.float32)[:, None] * (np.arange(4) == 0)),
        untouched((n, n), np.float32),
    )
    emulated.last_block_only = True
    arguments = points, n, points, n, 1, 1, 1, cupy_stand_in.ndarray(out)
    launch(Variant.of("tile", FLOAT32, Form.MANHATTAN), (tiles, tiles), 256, *arguments)
    assert out[-1, -3:].tolist() == [2, 1, 0]

    table, sums = untouched((n, n), np.float64), cupy_stand_in.zeros(n)
    table[-2:, -1] = 3
    arguments = cupy_stand_in.ndarray(table), n, cupy_stand_in.asarray(np.array([n - 2, n])), 1, 1, sums
    launch(Variant("reduce_ranges", ("Sum",)), (-(-n // 256),), 256, *arguments)
    assert float(sums[-1]) == 6
