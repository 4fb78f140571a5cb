"""scikit-learn's own silhouette tests, run from its installed package with our functions in place of its own."""

import inspect
from itertools import product
from types import SimpleNamespace

import pytest
from sklearn.metrics.cluster.tests import test_unsupervised as theirs

import gpuclust

# A private helper; sparse precomputed input, which is rejected; and a diagonal with rounding errors, which is accepted.
LEFT_OUT = {"test_silhouette_reduce", "test_silhouette_samples_precomputed_sparse", "test_silhouette_nonzero_diag"}
NAMES = [
    name
    for name, test in vars(theirs).items()
    if name.startswith("test_") and "silhouette_s" in inspect.getsource(test) and name not in LEFT_OUT
]


def cases(test):
    """Every combination of its parameters."""
    marks = [mark.args for mark in getattr(test, "pytestmark", []) if mark.name == "parametrize"]
    return [
        dict(zip((name for name, _ in marks), values, strict=True)) for values in product(*(each for _, each in marks))
    ]


def test_they_were_found():
    assert len(NAMES) >= 7


@pytest.mark.parametrize("name", NAMES)
def test_it_passes_but_for_the_wording_of_errors(target, monkeypatch, name):
    monkeypatch.setattr(theirs, "silhouette_score", gpuclust.silhouette_score)
    monkeypatch.setattr(theirs, "silhouette_samples", gpuclust.silhouette_samples)
    any_wording = SimpleNamespace(**vars(pytest) | {"raises": lambda error, match: pytest.raises(error)})
    monkeypatch.setattr(theirs, "pytest", any_wording)
    for parameters in cases(test := getattr(theirs, name)):
        test(**parameters)
