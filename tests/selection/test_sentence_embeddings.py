"""The command line recovers the topics of real sentence embeddings that are not normalized."""

import json
from pathlib import Path

import pytest

DATA_DIRECTORY = Path(__file__).parents[1] / "data" / "sentences"


def test_a_cosine_sweep_recovers_the_topics():
    pytest.importorskip("pyarrow")
    runner = pytest.importorskip("click.testing").CliRunner()
    from gpuclust.cli.main import main

    arguments = ["--metric", "cosine", "--truth", f"{DATA_DIRECTORY / 'texts.csv'}:topic", "--json"]
    output = json.loads(runner.invoke(main, ["sweep", str(DATA_DIRECTORY / "embeddings.npy"), *arguments]).stdout)
    (best_row,) = (row for row in output["rows"] if row["name"] == output["best"])
    assert (output["settings"]["backend"], best_row["n_clusters"]) == ("numpy", 5)
    assert best_row["ari"] > 0.95
