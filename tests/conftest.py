import importlib.util
import os
import signal
from collections import Counter

import pytest
from support import emulator
from support.targets import TARGETS, running_on

# The documentation's examples and the benchmarks' smoke tests give the same results on any machine.
os.environ["GPUCLUST_BACKEND"] = "numpy"


def _is_installed(module):
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


# The GPU check may run where the command line's packages are missing.
collect_ignore = [] if _is_installed("click") and _is_installed("pyarrow") else ["cli", "files"]


def _marked(names):
    return [pytest.param(name, marks=getattr(pytest.mark, f"on_{name}")) for name in names]


@pytest.fixture(params=_marked(TARGETS))
def target(request, monkeypatch):
    """Test data is small, and would otherwise meet only the shortcuts for small data, which have their own tests."""
    for name in (
        "backends.cpu.patch.TINY_TERMS",
        "indices.k_distances.TINY_TERMS",
        "clusterers.single.SMALL_SINGLE_TERMS",
        "clusterers.linkage.AS_SCIPY_ROWS",
        "clusterers.all_pairs.AS_SCIPY_ROWS",
    ):
        monkeypatch.setattr(f"gpuclust.{name}", 0)
    with running_on(request.param) as chosen:
        yield chosen


@pytest.fixture(params=_marked(TARGETS[1:]))
def cuda(request):
    with running_on(request.param) as chosen:
        yield chosen


@pytest.fixture(params=_marked(["emulated"]))
def emulated(request):
    """The emulator's state."""
    with running_on(request.param):
        yield emulator.state


@pytest.fixture
def handle_sigint():
    """Make SIGINT raise KeyboardInterrupt. A shell starts its background jobs with that signal ignored."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """With GPUCLUST_SHARE=2/8, run the second of every eight tests. The GPU check spreads them over processes so."""
    number, count = map(int, os.environ.get("GPUCLUST_SHARE", "1/1").split("/"))
    items[:] = items[number - 1 :: count]


def pytest_runtest_logreport(report):
    """The GPU check may stop a run before pytest reports its failures."""
    if report.failed and "GPUCLUST_SHARE" in os.environ:
        print(f"\nFAILED {report.nodeid}\n{report.longreprtext}", flush=True)


def pytest_terminal_summary(terminalreporter):
    """One line for each reason to skip. pytest's own summary has one for each test."""
    reasons = Counter(report.longrepr[-1] for report in terminalreporter.stats.get("skipped", []))
    for reason, count in reasons.items():
        terminalreporter.write_line(f"{count} x {reason}")
