import numpy as np
import pandas
import pyarrow
import pytest
from pyarrow import parquet
from scipy import sparse

from gpuclust.files.job import read_job
from gpuclust.files.layout import Dialect

X, LABELS = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32), np.array([0, 0, 1, 1, 2, -1])


@pytest.fixture(autouse=True)
def _in_a_folder_with_x(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("X.npy", X)


@pytest.fixture
def read(tmp_path):
    def read(name="X.npy", *labels, columns=(), drop=()):
        return read_job(tmp_path / name, Dialect(), labels, None, columns, drop, -1)

    return read


def test_an_array_is_mapped_and_its_columns_go_by_position(read):
    assert isinstance(read().X, np.memmap)
    np.save("both.npy", np.column_stack([X, LABELS]))
    job = read("both.npy", "3", drop=["0"])
    np.testing.assert_array_equal(job.X, X[:, 1:])
    np.testing.assert_array_equal(job.labelings["3"], LABELS)


def test_a_sparse_matrix(read):
    sparse.save_npz("X.npz", sparse.coo_array(X))
    np.testing.assert_array_equal(read("X.npz").X.toarray(), X)
    np.savez("two.npz", X=X, y=LABELS)
    with pytest.raises(ValueError, match="arrays X, y"):
        read("two.npz")


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_nothing_is_unpickled(read, tmp_path, name):
    (np.save if name == "a.npy" else np.savez)(name, np.array([Trap()]))
    with pytest.raises(ValueError, match="pickles are never loaded"):
        read(name)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.parquet", "a.csv.zip", "a.xlsx"])
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 not this", b"\x93NUMPY\x01\x00"])
def test_a_damaged_file_is_named(read, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=name):
        read(name)


def test_parquet_with_an_index_and_a_column_of_vectors(read):
    frame = pandas.DataFrame({"vector": list(X), "topic": pandas.Categorical(list("aabbcc")), "text": "hi"})
    frame.assign(day=pandas.Timestamp(0)).set_axis([4, 9, 2, 7, 0, 5]).to_parquet("a.parquet")
    job = read("a.parquet", "topic")
    np.testing.assert_array_equal(job.X, X, strict=True)
    assert job.labelings["topic"].tolist() == list("aabbcc")
    assert len(job.left_out) == 4


@pytest.mark.parametrize(
    ("cells", "cause"),
    [([1, None], "row 1, column 'x'"), ([[1.0], [None]], "row 1, column 'x'"), ([[1], [1, 2]], "2 in row 1")],
)
def test_gaps_in_parquet(read, cells, cause):
    parquet.write_table(pyarrow.table({"x": cells}), "a.parquet")
    with pytest.raises(ValueError, match=cause):
        read("a.parquet")


WRITERS = {
    "l.npy": lambda name: np.save(name, LABELS),
    "savetxt.txt": lambda name: np.savetxt(name, LABELS),
    "whole.txt": lambda name: np.savetxt(name, LABELS, "%d"),
    "series.csv": lambda name: pandas.Series(LABELS).to_csv(name),
    "named.csv": lambda name: pandas.Series(LABELS, name="cluster").to_csv(name, index=False),
    "unnamed.csv:0": lambda name: pandas.Series(LABELS).to_csv(name[:-2], index=False),
    "keys.csv": lambda name: pandas.DataFrame({"cell": list("uvwxyz"), "cluster": LABELS}).to_csv(name, index=False),
    "two.parquet:b": lambda name: pandas.DataFrame({"a": 1, "b": LABELS}).to_parquet(name[:-2]),
}


@pytest.mark.parametrize("name", WRITERS)
def test_labels_from_a_file(read, name):
    WRITERS[name](name)
    (found,) = read("X.npy", name).labelings.values()
    np.testing.assert_array_equal(found, LABELS, strict=True)


@pytest.mark.parametrize("text", ["a\nb\nb\nc\nc\nb\n", "kind\na\nb\nb\nc\nc\nb\n"])
def test_the_number_of_rows_shows_whether_words_have_a_header(read, tmp_path, text):
    (tmp_path / "l.txt").write_text(text)
    assert read("X.npy", "l.txt").labelings["l.txt"].tolist() == list("abbccb")


def test_one_label_too_many_is_no_header(read):
    np.savetxt("l.txt", [0, *LABELS], "%d")
    with pytest.raises(ValueError, match=r"has 6 rows, but l\.txt has 7"):
        read("X.npy", "l.txt")


def test_labels_in_another_order_are_refused(read):
    frame = pandas.DataFrame({"cell": list("uvwxyz"), "x": X[:, 0], "cluster": LABELS})
    frame[["cell", "x"]].to_csv("a.csv", index=False)
    frame[["cell", "cluster"]][::-1].to_csv("l.csv", index=False)
    with pytest.raises(ValueError, match="'cell', in a different order"):
        read("a.csv", "l.csv")


def test_many_labelings_get_names_of_their_own(read, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        np.save(f"{folder}/l.npy", LABELS)
    np.save("many.npy", [LABELS] * 2)
    names = [name.replace("\\", "/") for name in read("X.npy", "a/l.npy", "b/l.npy", "many.npy").labelings]
    assert names == ["a/l.npy", "b/l.npy", "many.npy:0", "many.npy:1"]


@pytest.mark.parametrize("labels", [["Type 1", "Type 2", "Other 1"] * 2, ["noise", "1", "2", "1", "2", "1"]])
def test_labels_that_look_like_a_table_or_a_header(tmp_path, labels):
    (tmp_path / "l.txt").write_text("\n".join(labels))
    job = read_job(tmp_path / "X.npy", Dialect(), ["l.txt"], None, (), (), "noise")
    assert job.labelings["l.txt"].tolist() == labels


def test_the_parts_of_a_directory_go_in_their_natural_order(read, tmp_path):
    (tmp_path / "parts").mkdir()
    for part in range(12):
        parquet.write_table(pyarrow.table({"x": [part / 2]}), f"parts/part.{part}.parquet")
    assert read("parts").X["x"].tolist() == [part / 2 for part in range(12)]
