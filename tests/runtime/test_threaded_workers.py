"""Dask workers that are threads of the calling process."""

import importlib.util
import json
import subprocess
import sys

import pytest
from support.targets import need

SCRIPT = """
import json
import gpuclust
from distributed import Client

X, labels = [0, 1, 10, 11], [0, 0, 1, 1]
options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
with Client(processes=False, n_workers=2, **options) as client, gpuclust.config_context(client=client):
    report, result = gpuclust.evaluate(X, labels), gpuclust.dunn(X, labels)
print(json.dumps([report.best().scores["silhouette"], report.settings["backend"], result.score, result.backend]))
"""


def test_a_small_call_does_not_deadlock():
    need("dask", importlib.util.find_spec("distributed"), "Dask is not installed.")
    # A deadlock would hold a process-wide lock, so the call runs in a process of its own.
    process = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=120, check=True)
    assert json.loads(process.stdout) == [pytest.approx((9.5 / 10.5 + 8.5 / 9.5) / 2), "numpy", 9, "numpy"]
