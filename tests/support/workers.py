"""What the tests run on Dask workers."""

import gc
import os
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from support import emulator
from support.targets import emulated_cupy

import gpuclust
from gpuclust.distributed.resident import Resident

_held = ExitStack()


def emulate_a_gpu():
    _held.enter_context(emulated_cupy())
    gpuclust.set_config(backend="cuda")


def stop_emulating():
    _held.close()
    gpuclust.set_config(backend=None)


def card_counts():
    counts = dict(emulator.state.counts)
    emulator.state.counts.clear()
    return counts


def residents():
    gc.collect()
    return sum(type(each) is Resident for each in gc.get_objects())


class Halves:
    """An estimator that notes where it ran, and then misbehaves as told."""

    def __init__(self, folder, act=None):
        self.folder, self.act = folder, act

    def get_params(self, deep=True):
        return vars(self)

    def set_params(self, **params):
        vars(self).update(params)

    def fit_predict(self, X):
        folder = Path(self.folder)
        (folder / f"ran-{os.getpid()}").touch()
        if self.act == "raise":
            raise KeyError("from the estimator")
        if self.act == "die" and not (folder / "died").exists():
            (folder / "died").touch()
            os.kill(os.getpid(), 9)
        # Only a worker that joins later can end this wait.
        while isinstance(self.act, int) and len(list(folder.glob("ran-*"))) < 3:
            time.sleep(0.02)
        return np.arange(len(X)) % 2
