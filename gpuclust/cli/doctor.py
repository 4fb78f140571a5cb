"""`gpuclust doctor`: which backend runs, why, and whether it gives right answers."""

import json
import math
import platform
from importlib import metadata
from typing import Any

import click

from gpuclust.backends import choice, probe
from gpuclust.backends.base import Backend
from gpuclust.backends.cuda.kernels import VARIANTS
from gpuclust.indices.silhouette import silhouette_score
from gpuclust.runtime.config import get_config
from gpuclust.version import __version__

PACKAGES = (
    "numpy",
    "scipy",
    "scikit-learn",
    "pandas",
    "matplotlib",
    "distributed",
    "cupy",
    "cupy-cuda12x",
    "cupy-cuda13x",
)


def _versions() -> str:
    installed = {each.name.lower(): each.version for each in metadata.distributions()}
    found = (f"{name} {installed[name]}" for name in PACKAGES if name in installed)
    return ", ".join([f"gpuclust {__version__}", f"Python {platform.python_version()}", *found])


def _check_kernels(backend: Any) -> tuple[int, list[str]]:
    """Return the number of kernel variants that this GPU supports, and the failures among them."""
    variants, failures = list(filter(backend.is_variant_supported, VARIANTS)), []
    with backend:
        for variant in backend.progress.over("Checking kernels", variants, len(variants)):
            try:
                backend.trust(variant)
            except Exception as error:  # One that does not even compile must not hide the others.
                failures.append(f"{variant}: {error}")
    return len(variants), failures


def _check(backend: Backend) -> tuple[str, list[str]]:
    """What was checked, and what failed."""
    what, failures = "the silhouette of four points", list[str]()
    if backend.name == "cuda":
        variant_count, failures = _check_kernels(backend)
        what = f"{variant_count} kernels against NumPy, and {what}"
    right = 1 - (1 / 10.5 + 1 / 9.5) / 2
    if not failures and not math.isclose(
        score := silhouette_score([0, 1, 10, 11], [0, 0, 1, 1], backend=backend.name), right
    ):
        failures.append(f"the silhouette is {score}, and not {right}")
    return what, failures


def examine(asked: str | None, as_json: bool) -> int:
    """Print the findings, and return the exit status."""
    asked, driver = asked or get_config()["backend"], probe.get_driver_version()
    failure = probe.probe_device()
    obstacle = None if failure is None else probe.explain_failure(failure)
    backend = choice.choose_backend("numpy" if obstacle or asked == "numpy" else "cuda", None)
    is_stuck = asked == "cuda" and obstacle is not None
    checked, failures = _check(backend)
    why = "it was asked for" if asked != "auto" else "the GPU cannot be used" if obstacle else "the GPU works"
    findings = {
        "versions": _versions(),
        "driver": "none" if driver is None else f"CUDA {driver // 1000}.{driver % 1000 // 10}",
        "gpu": f"cannot be used: {obstacle}" if obstacle else choice.choose_backend("cuda", None).describe(),
        "backend": "none" if is_stuck else backend.name,
        "why": "cuda was asked for, and never falls back" if is_stuck else why,
        "runs_on": backend.describe(),
        "check": f"{'FAILED' if failures else 'passed'} on {backend.name}: {checked}",
    }
    if as_json:
        click.echo(json.dumps({"format": 1, **findings, "failures": failures}))
    else:
        for key, text in findings.items():
            click.echo(f"{key.replace('_', ' ') + ':':10}{text}".replace("\n", "\n" + " " * 10))
        click.echo("".join(f"  {each}\n" for each in failures), nl=False)
    return int(is_stuck or bool(failures))
