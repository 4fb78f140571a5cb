"""The three places where the suite runs: NumPy, the emulated CUDA backend, and a real GPU."""

import os
import shutil
import sys
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
from support import cupy_stand_in, emulator

import gpuclust
from gpuclust.backends import choice, probe

TARGETS = ["numpy", "emulated", "gpu"]
# The modules that hold on to whichever CuPy they imported.
BOUND = ["cupy", *(f"gpuclust.backends.cuda.{name}" for name in ("backend", "launch", "variant_selection"))]

_emulated_modules = {"cupy": cupy_stand_in}


def need(tool, is_present, reason):
    """Skip where a tool is missing, unless GPUCLUST_REQUIRE lists it."""
    if not is_present:
        (pytest.fail if tool in os.environ.get("GPUCLUST_REQUIRE", "").split(",") else pytest.skip)(reason)


@contextmanager
def emulated_cupy(fresh=False):
    """Put the stand-in in CuPy's place. With ``fresh``, the backend forgets what it has compiled and checked."""
    need("emulator", sys.platform == "linux" and shutil.which("g++"), "The kernel emulator needs g++ on Linux.")
    modules = {"cupy": cupy_stand_in} if fresh else _emulated_modules
    real = {name: sys.modules.pop(name) for name in BOUND if name in sys.modules}
    sys.modules.update(modules)
    emulator.state = emulator.State()
    probe.probe_results.clear()
    try:
        yield
    finally:
        modules.update({name: sys.modules.pop(name) for name in BOUND if name in sys.modules})
        sys.modules.update(real)
        probe.probe_results.clear()


@dataclass
class Target:
    name: str

    @property
    def backend_name(self):
        return "numpy" if self.name == "numpy" else "cuda"

    def backend(self):
        return choice.choose_backend(self.backend_name, None)

    def place(self, array):
        return self.backend().asarray(array)


@contextmanager
def running_on(name):
    """Run the block's calls on a target, and assert that they did."""
    target = Target(name)
    if name == "gpu":
        need("gpu", choice.is_gpu_usable(), "No working NVIDIA GPU.")
    with (
        emulated_cupy() if name == "emulated" else gpuclust.config_context(),
        gpuclust.config_context(backend=target.backend_name),
    ):
        assert choice.choose_backend(None, None).name == target.backend_name
        assert (sys.modules.get("cupy") is cupy_stand_in) == (name == "emulated")
        yield target
