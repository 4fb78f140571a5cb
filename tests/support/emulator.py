"""Compiles the real kernel sources with g++, and runs them on the CPU. It shows logic, never speed."""

import ctypes
import hashlib
import os
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

HEADER = Path(__file__).with_name("tensor_cores.h")
# The fortified longjmp refuses to change stacks.
FLAGS = ["-std=c++17", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-fno-math-errno", "-fno-strict-aliasing"]
FAILURES = {1: "arguments of the wrong number or size", 2: "threads that wait at different barriers"}
ORDERS = {
    "forward": np.arange,
    "reversed": lambda threads: np.arange(threads)[::-1],
    "shuffled": lambda threads: np.random.default_rng(0).permutation(threads),
}


@dataclass
class State:
    order: str = "forward"
    last_block_only: bool = False
    """For grids too large to emulate, whose last block has the largest offsets."""
    extra_bits: int = 1
    """That tensor cores keep beyond float32's while they add."""
    free_memory: int = 2**32
    """What the card reports."""
    largest_array: float = float("inf")
    """The bytes of the largest that it really allocates."""
    allocation_error: Exception | None = None
    """What a larger allocation raises, instead of the pool's own exception."""
    pool_limit: int = 0
    caches_blocks: bool = False
    """Whether the pool reports `pool_free_bytes`."""
    pool_free_bytes: Counter = field(default_factory=Counter)
    """By device: what the pool caches. It grows with every array, as if none were reused."""
    device_stack: list = field(default_factory=lambda: [0])
    """The last entry is the current device."""
    counts: Counter = field(default_factory=Counter)
    """Launches, also by kernel; array operations; waits for the device; and bytes copied each way."""


state = State()


class _Launch(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_longlong) for name in ("grid_x", "grid_y", "first_block", "threads", "n_arguments")),
        *((name, ctypes.c_void_p) for name in ("order", "arguments", "sizes")),
    ]


@cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="gpuclust-emulator-")


@cache
def _build(code, name, extra_bits):
    # In an unnamed namespace, shared memory is private data, which AddressSanitizer surrounds with guards.
    text = (
        f'#define EXTRA_BITS {extra_bits}\n#include "{HEADER}"\nnamespace {{\n{code}\n}}\n'
        f'extern "C" int launch(const emulator::Launch* launch) {{ return emulator::run({name}, *launch); }}\n'
    )
    is_sanitized = "libasan" in os.environ.get("LD_PRELOAD", "")
    flags = ["-O1", "-g", "-fsanitize=address"] if is_sanitized else ["-O2"]
    library = Path(_folder().name) / f"{hashlib.sha256(text.encode()).hexdigest()}.so"
    command = ["g++", *FLAGS, *flags, "-x", "c++", "-", "-o", library]
    built = subprocess.run(command, input=text, capture_output=True, text=True, env=os.environ | {"LD_PRELOAD": ""})
    assert built.returncode == 0, built.stderr
    # PyDLL holds the GIL, so that launches from several threads take turns with the one shared memory.
    return ctypes.PyDLL(str(library))


def run(code, name, grid, block, arguments):
    """``arguments`` are NumPy scalars, which go by value, and arrays, which go as the address of their first entry."""
    grid_x, grid_y = (*grid, 1)[:2]
    (threads,) = block
    assert 0 < grid_x < 2**31
    assert 0 < grid_y < 2**16
    assert 0 < threads <= 1024
    cells = [np.array(each.ctypes.data if isinstance(each, np.ndarray) else each) for each in arguments]
    arrays = (
        ORDERS[state.order](threads).astype(np.int32),
        np.array([cell.ctypes.data for cell in cells]),
        np.array([cell.nbytes for cell in cells]),
    )
    first_block = grid_x * grid_y - 1 if state.last_block_only else 0
    launch = _Launch(grid_x, grid_y, first_block, threads, len(cells), *(array.ctypes.data for array in arrays))
    state.counts.update(["launches", name])
    status = _build(code, name, state.extra_bits).launch(ctypes.byref(launch))
    assert status == 0, f"{name} has {FAILURES[status]}"
