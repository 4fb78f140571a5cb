import io
import sys

import pytest
from support.samples import make

import gpuclust
from gpuclust.runtime import progress


@pytest.mark.parametrize(
    ("setting", "is_terminal", "delay", "is_shown"),
    [
        (None, True, 0, True),
        (None, False, 0, False),
        (True, False, 0, True),
        (False, True, 0, False),
        (True, True, 1e9, False),
    ],
)
def test_when_the_bar_shows(monkeypatch, setting, is_terminal, delay, is_shown):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "DELAY", delay)
    with gpuclust.config_context(progress=setting):
        gpuclust.silhouette_score(*make("blobs", 100, 2, 3))
    assert ("Mean distances" in screen.getvalue()) == is_shown


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("kind", ["blobs", "random_labels"])
def test_the_work_done_adds_up_to_the_work_announced(monkeypatch, kind, metric):
    shares = []
    monkeypatch.setattr(
        progress.Progress, "close", lambda self: self._total and shares.append(self._done / self._total)
    )
    gpuclust.silhouette_score(*make(kind, 9000, 4, 10), metric=metric)
    assert shares == [pytest.approx(1, rel=0.15)]


def test_one_bar_spans_the_stages_of_many_jobs(monkeypatch):
    shares = []
    monkeypatch.setattr(progress.Progress, "_show", lambda self, share: shares.append((self._stage, share)))
    bar = progress.Progress(True)
    for _ in bar.over("All", range(2), 2):
        bar.begin("One", 10)
        bar.advance(5)
    assert shares == [("All", 0), ("All", 0.25), ("All", 0.5), ("All", 0.75)]
