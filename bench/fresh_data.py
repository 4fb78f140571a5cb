"""Awkward data sets, each with the labels that it is scored under."""

import ast
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas
import scipy
import sklearn
from sklearn.cluster import MiniBatchKMeans
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d

from bench.peers import is_installed

EMBED = """
import sys, numpy, sentence_transformers
model = sentence_transformers.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
numpy.save("sentences.npy", model.encode(sys.stdin.buffer.read().decode().split("\\n")))
"""
EMBEDDED = Path.home() / ".cache" / "gpuclust" / "sentences.npy"


def _by_kmeans(X: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    return X, MiniBatchKMeans(k, n_init=1, random_state=1).fit_predict(X)


def heavy_tails(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    labels = rng.integers(8, size=n)
    return 4 * rng.normal(size=(8, 12))[labels] + rng.standard_t(2, size=(n, 12)), labels


def repeated_rows(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Like answers to a survey: a few are very common."""
    answers = rng.integers(1, 6, size=(n // 5, 20)).astype(float)
    return _by_kmeans(answers[rng.zipf(1.3, n) % len(answers)], 6)


def one_giant(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    labels = np.where(np.arange(n) < n // 10, 1 + np.arange(n) // 5, 0)[rng.permutation(n)]
    centres = 6 * rng.normal(size=(n // 50 + 2, 8)) * (np.arange(n // 50 + 2) > 0)[:, None]
    return centres[labels] + rng.normal(size=(n, 8)), labels


def many_clusters(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Of 10 rows each."""
    labels = rng.permutation(n) // 10
    return (rng.random((n // 10 + 1, 3))[labels] + 0.01 * rng.normal(size=(n, 3))).astype(np.float32), labels


def image_patches(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Of 5 x 5 pixels, from scikit-learn's two photographs."""
    patches = [
        extract_patches_2d(each, (5, 5), max_patches=n // 2, random_state=0) for each in load_sample_images().images
    ]
    return _by_kmeans(np.concatenate(patches).reshape(-1, 75).astype(np.float32), 16)


def incomes(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Skewed columns on very different scales."""
    return _by_kmeans((rng.lognormal(0, 1.5, (n, 40)) * np.geomspace(1, 1e4, 40)).astype(np.float32), 12)


def places(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Degrees of latitude and longitude, in towns of very different sizes, with some addresses repeated."""
    labels = rng.zipf(1.5, n) % 40
    X = (rng.uniform(40, 55, (40, 2))[labels] + 0.03 * rng.normal(size=(n, 2))).round(5)
    kept = np.where(rng.random(n) < 0.2, rng.integers(n // 20, size=n), np.arange(n))
    return X[kept], labels[kept]


def _sentences() -> list[str]:
    """From the docstrings of four libraries."""
    found: dict[str, None] = {}
    for package in (scipy, sklearn, pandas, np):
        for path in sorted(Path(package.__file__).parent.rglob("*.py")):
            for node in ast.walk(ast.parse(path.read_bytes())) if "tests" not in path.parts else ():
                if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Module):
                    text = " ".join((ast.get_docstring(node) or "").split())
                    found |= dict.fromkeys(re.findall(r"[A-Z][a-z][^.>=]{25,140}\.", text))
    return list(found)


def sentences(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Embedded once, and then kept in the user's cache. There are some tens of thousands."""
    if not EMBEDDED.exists():
        texts = np.random.default_rng(0).permutation(np.array(_sentences(), object))[:30_000]
        EMBEDDED.parent.mkdir(parents=True, exist_ok=True)
        # In another folder, since transformers would mistake this project's kernels/ for a package of that name.
        subprocess.run([sys.executable, "-c", EMBED], input="\n".join(texts).encode(), cwd=EMBEDDED.parent, check=True)
    return _by_kmeans(np.load(EMBEDDED)[:n], 20)


MAKERS = {
    each.__name__: each
    for each in (heavy_tails, repeated_rows, one_giant, many_clusters, image_patches, incomes, places)
}
if EMBEDDED.exists() or is_installed("sentence_transformers"):
    MAKERS["sentences"] = sentences


@cache
def make(kind: str, n: int) -> tuple[np.ndarray, np.ndarray]:
    return MAKERS[kind](n, np.random.default_rng(2027))
