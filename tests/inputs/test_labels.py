import numpy as np
import pandas as pd
import pytest
from support.samples import A

from gpuclust import dunn, silhouette, silhouette_score


@pytest.mark.parametrize(
    "labels",
    [
        [0, 0, 5, 5],
        [0.5, 0.5, 1, 1],
        [-(2**63), -(2**63), 2**63 - 1, 2**63 - 1],
        np.array([-128, -128, -127, -127], np.int8),
        np.array([7, 7, 255, 255], np.uint8),
        np.array([7, 7, 900, 900], ">i4"),
        [False, False, True, True],
        ["a", "a", "b", "b"],
        np.array(["a", "a", "b", "b"]),
        [1, 1, "1", "1"],
        pd.Categorical(["a", "a", "c", "c"], categories=["a", "b", "c"]),
        pd.Series([3, 3, 4, 4], dtype="Int64"),
        np.array([[0], [0], [1], [1]]),
    ],
    ids=str,
)
def test_any_kind_of_label(target, labels):
    s = silhouette(A, labels)
    assert s.score == pytest.approx(0.899749, abs=1e-6)
    given = np.asarray(labels, dtype=object).reshape(-1).tolist()
    assert s.neighbor.tolist() == given[::-1]
    assert dunn(A, labels).closest_clusters == (given[0], given[2])


@pytest.mark.parametrize("labels", [[0.0, 0.0, 1.0, 1.0, -1.0], ["a", "a", "b", "b", -1]])
def test_noise_among_other_types(labels):
    assert silhouette(np.append(A, 5), labels).coverage == 0.8


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([-1, -1, 1, 1], "1 cluster in 2 rows.*noise=None"),
        ([-1, -1, -1, -1], "0 clusters.*noise=None"),
        ([0, 0, 0, 0], "at least 2 clusters"),
        ([0, 1, 2, 3], "fewer clusters than rows"),
        ([0, 1, 2, -1], "3 clusters in 3 rows"),
        ([0, 0, None, 1], r"None or NaN in 1 row \(first: row 2\)"),
        ([0, np.nan, 1, np.nan], r"None or NaN in 2 rows \(first: row 1\)"),
        (["a", "a", "b", np.nan], "first: row 3"),
        (pd.Series(["a", None, "b", "b"], dtype="string"), "first: row 1"),
        (pd.Categorical(["a", None, "b", "b"]), "first: row 1"),
        (np.ma.array([0, 0, 1, 1], mask=[0, 0, 1, 0]), "first: row 2"),
        ([0, 0, 1], "X has 4 rows, but labels has 3"),
        (np.eye(4), r"shape is \(4, 4\)"),
        (None, "must be an array"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        silhouette_score(A, labels)


def test_minus_one_as_a_cluster():
    assert silhouette_score(A, [-1, -1, 1, 1], noise=None) == pytest.approx(0.899749, abs=1e-6)


def test_pandas_indexes_in_different_orders():
    X, labels = pd.DataFrame(A, index=list("wxyz")), pd.Series([0, 1, 0, 1], index=list("wyxz"))
    with pytest.raises(ValueError, match=r"by position.*by key"):
        silhouette_score(X, labels)
    assert silhouette_score(X, labels.loc[X.index]) == pytest.approx(0.899749, abs=1e-6)


TEXTS = ["0", "0", "1", "1", "-1"]


@pytest.mark.parametrize(
    "labels",
    [TEXTS, pd.Categorical(TEXTS), *(np.array(TEXTS, kind) for kind in "UST"), np.array(TEXTS, float).astype(str)],
)
def test_noise_that_became_text_is_still_noise(labels):
    X = [0, 1, 10, 11, 100]
    with pytest.warns(UserWarning, match="read as noise"):
        assert silhouette_score(X, labels) == pytest.approx(0.719799, abs=1e-6)
    assert [silhouette(X, labels, noise=noise).coverage for noise in (-1, None)] == [0.8, 1]


@pytest.mark.parametrize("kind", [int, float])
def test_noise_named_by_text_is_found_among_numbers(kind):
    labels = np.array(TEXTS, kind)
    assert [silhouette([0, 1, 10, 11, 100], labels, noise=noise).coverage for noise in ("-1", "-2")] == [0.8, 1]


def test_a_column_name_is_no_labeling():
    with pytest.raises(ValueError, match="Pass a column, and not its name"):
        silhouette(pd.DataFrame({"x": A[:, 0], "kind": [0, 0, 1, 1]}), "kind")
