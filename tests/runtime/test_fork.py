import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, signal, sys, threading
import numpy, threadpoolctl, gpuclust
from gpuclust.backends.cpu.blas import one_thread

def count_blas_threads():
    return [library["num_threads"] for library in threadpoolctl.threadpool_info() if library["user_api"] == "blas"]

def hold_limit():
    with getattr(one_thread, sys.argv[1])():
        is_holding.set()
        has_forked.wait()

X, labels = numpy.random.default_rng(0).random((900, 2)), numpy.arange(900) % 3
expected = [gpuclust.silhouette_score(X[:row_count], labels[:row_count]) for row_count in (30, 900)]
thread_counts, is_holding, has_forked = count_blas_threads(), threading.Event(), threading.Event()
threading.Thread(target=hold_limit).start()
is_holding.wait()
if (process_id := os.fork()) == 0:
    signal.alarm(30)  # Ends a child that deadlocks.
    scores = [gpuclust.silhouette_score(X[:row_count], labels[:row_count]) for row_count in (30, 900)]
    os._exit(0 if (scores, count_blas_threads()) == (expected, thread_counts) else 1)
has_forked.set()
sys.exit(os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1]))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="The system has no fork.")
@pytest.mark.parametrize("method_name", ["held_briefly", "held"])
def test_a_child_forked_during_a_call_of_another_thread_works_and_regains_its_blas_threads(method_name):
    subprocess.run([sys.executable, "-W", "ignore", "-c", SCRIPT, method_name], check=True)
