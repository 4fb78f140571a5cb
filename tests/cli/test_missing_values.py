import json

import numpy as np
import pytest
from click.testing import CliRunner

import gpuclust
from gpuclust.cli.main import main

TABLE = "x,y,z,label\n0,1,,a\n1,NA,2,a\n2,2,1,a\n10,11,12,b\n11,13,11,b\n"


def test_missing_cells_reach_a_metric_that_handles_nan(tmp_path):
    def run_score(content):
        (tmp_path / "data.csv").write_text(content)
        options = ["--labels", "label", "--metric", "nan_euclidean", "--json"]
        return CliRunner().invoke(main, ["score", str(tmp_path / "data.csv"), *options], catch_exceptions=False)

    X = [[0, 1, np.nan], [1, np.nan, 2], [2, 2, 1], [10, 11, 12], [11, 13, 11]]
    expected = gpuclust.silhouette_score(X, list("aaabb"), metric="nan_euclidean")
    assert json.loads(run_score(TABLE).stdout)["rows"][0]["silhouette"] == pytest.approx(expected)
    assert "'1o' is no finite number" in run_score(TABLE.replace("NA", "1o")).stderr
