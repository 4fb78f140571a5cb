"""Runs the comparison tests on kernels with a bug planted in their source."""

import importlib
from contextlib import contextmanager
from unittest import mock

from support import emulator
from support.operations import Case
from support.samples import make
from support.targets import emulated_cupy

from gpuclust.backends.cuda.kernels import PLAIN, TENSOR, Variant, source
from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import FLOAT32


@contextmanager
def planted(kernel, right, wrong):
    assert source(kernel).count(right) == 1
    with emulated_cupy(fresh=True):
        launch = importlib.import_module("gpuclust.backends.cuda.launch")

        def faulty(name):
            return source(name).replace(right, wrong) if name == kernel else source(name)

        with mock.patch.object(launch, "source", faulty):
            yield


def compare(kernel, right, wrong, order="forward", engine=PLAIN):
    """The first-use check is off, to show what the suite catches by itself."""
    with planted(kernel, right, wrong):
        from gpuclust.backends.cuda.backend import CudaBackend

        emulator.state.order = order
        with CudaBackend(on_trial=Variant.of(kernel, FLOAT32, Form.EUCLIDEAN, engine)) as backend:
            for sizes, d in ([3, 270, 1, 5], 19), ([30, 2, 35], 130):
                X = 2.0**40 * make("repeats", sum(sizes), d, 50)[0] if engine == TENSOR else None
                Case(backend, sizes, d, X=X).check(kernel)
