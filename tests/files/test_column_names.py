"""The names under which a column is left out of the features."""

import json

import numpy as np
import pandas
import pytest

from gpuclust.cli.main import main

ROW_COUNT = 12


@pytest.fixture
def read_feature_names(tmp_path, capsys):
    def run_sweep(columns):
        rng, path = np.random.default_rng(0), tmp_path / "data.csv"
        pandas.DataFrame(columns | {"mass": rng.normal(size=ROW_COUNT)}).to_csv(path, index=False)
        with pytest.raises(SystemExit) as exit_info:
            main(["sweep", str(path), "--k", "2", "--json"])
        output = capsys.readouterr()
        return output.err if exit_info.value.code else json.loads(output.out)["input"]["columns"]

    return run_sweep


@pytest.mark.parametrize("name", ["X", "X.1", "Obs", "rownum", "rowid", "S.No.", "userid", "Serial Number", "subject"])
def test_consecutive_integers_under_the_name_of_a_counter_are_row_numbers(read_feature_names, name):
    assert read_feature_names({name: range(1, ROW_COUNT + 1)}) == ["mass"]


def test_other_integers_under_the_name_of_a_counter_are_a_feature(read_feature_names):
    assert read_feature_names({"obs": np.arange(ROW_COUNT) * 3}) == ["obs", "mass"]


def test_a_consecutive_coordinate_is_ambiguous(read_feature_names):
    message = read_feature_names({"X": range(1, ROW_COUNT + 1), "Y": np.arange(ROW_COUNT) % 3})
    assert "could be row numbers or a feature" in message


@pytest.mark.parametrize("name", ["sales_to_date", "Year to date revenue", "paidToDate"])
def test_a_cumulative_amount_is_no_date(read_feature_names, name):
    values = 40_000 + 700 * np.arange(ROW_COUNT)
    assert read_feature_names({name: values, "order_date": values}) == [name, "mass"]
