"""A sweep that is killed again and again."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.reports import assert_same

import gpuclust

# Each child dies at a random one of its next file operations, and so also in the middle of writing.
KILLER = """
import os, random, signal, sys
import gpuclust, pandas, scipy.sparse.csgraph, scipy.spatial, sklearn.metrics
from support.samples import make

def sweep(**options):
    indices = ["silhouette", "dunn", "inertia", "dbcv", "gap", "stability"]
    X = make("blobs", 150, 3, 4)[0]
    return gpuclust.sweep(X, ["kmeans", "ward", "dbscan"], k=range(2, 6), n_init=1, indices=indices, **options)

def die_after(count):
    def hook(event, arguments):
        nonlocal count
        count -= event == "os.rename" or (event == "open" and arguments[1] == "x")
        if count < 0 and event != "os.kill":
            os.kill(os.getpid(), signal.SIGKILL)
    sys.addaudithook(hook)

sweep().save("whole")
random.seed(0)
kills = 0
while True:
    count = random.randrange(12)
    if not os.fork():
        die_after(count)
        sweep(checkpoint="killed")
        os._exit(0)
    if (status := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL or kills > 200:
        break
    kills += 1
print(status, kills)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It needs fork and SIGKILL.")
def test_it_ends_with_the_same_report(tmp_path):
    """A run that started afresh each time would never end."""
    paths = os.pathsep.join(map(str, Path(__file__).parents[1:3]))
    environment = os.environ | {"PYTHONPATH": paths}
    status, kills = map(
        int, subprocess.check_output([sys.executable, "-c", KILLER], cwd=tmp_path, env=environment).split()
    )
    assert status == 0
    assert kills >= 20
    assert_same(gpuclust.load_report(tmp_path / "whole"), gpuclust.load_report(tmp_path / "killed"))
    whole, killed = (
        {path.relative_to(top) for path in top.rglob("*")} for top in (tmp_path / "whole", tmp_path / "killed")
    )
    assert whole == killed
