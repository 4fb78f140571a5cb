"""The examples in the docstrings, the manual and ``examples/`` run, and give what they show."""

import doctest
import importlib.util
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from sklearn.feature_extraction.text import HashingVectorizer
from support.targets import need

import gpuclust

ROOT = Path(__file__).parents[1]
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```pycon" in page.read_text("utf-8")
]
COMMANDS = re.findall(r"^gpuclust (.*)", (ROOT / "docs" / "command-line.md").read_text("utf-8"), re.MULTILINE)


def run_examples(text, name):
    test = doctest.DocTestParser().get_doctest(
        text, {name: getattr(gpuclust, name) for name in gpuclust.__all__}, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS).run(test)
    assert attempted > 0
    assert failed == 0


@pytest.mark.parametrize("name", [name for name in gpuclust.__all__ if ">>>" in getattr(gpuclust, name).__doc__])
def test_docstring(name):
    run_examples(getattr(gpuclust, name).__doc__, name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    if page.stem == "dask":
        need("dask", importlib.util.find_spec("distributed"), "Dask is not installed.")
    run_examples("\n".join(re.findall(r"```pycon\n(.*?)```", page.read_text("utf-8"), re.DOTALL)), page.name)


@pytest.mark.parametrize("line", COMMANDS)
def test_command(line, tmp_path, monkeypatch):
    testing = pytest.importorskip("click.testing")
    from gpuclust.cli.main import main

    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    assert testing.CliRunner().invoke(main, shlex.split(line), catch_exceptions=False).exit_code == 0


def test_digits(capsys):
    runpy.run_path(str(ROOT / "examples" / "digits.py"))
    assert "Recommended: kmeans k=9" in capsys.readouterr().out


def test_texts(capsys, monkeypatch):
    """Counts of letters stand in for the model, which is a download."""
    model = SimpleNamespace(
        encode=lambda texts, **_: HashingVectorizer(analyzer="char", n_features=16).transform(texts).toarray()
    )
    monkeypatch.setitem(sys.modules, "sentence_transformers", SimpleNamespace(SentenceTransformer=lambda name: model))
    runpy.run_path(str(ROOT / "examples" / "texts.py"))
    assert capsys.readouterr().out.count("is with:") == 5


@pytest.mark.skipif(sys.platform == "win32", reason="It is a bash script.")
def test_batch(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    assert subprocess.check_output([ROOT / "examples" / "batch.sh", tmp_path], text=True).startswith("Best: k")


def test_importing_loads_nothing_heavier_than_numpy():
    code = "import sys, numpy; before = set(sys.modules); from gpuclust import *; print(*set(sys.modules) - before)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    # sys.stdlib_module_names omits the private modules that Python's build generates.
    packages = {name.partition(".")[0] for name in loaded if not name.startswith("_")}
    assert packages - sys.stdlib_module_names <= {"gpuclust", "numpy"}
