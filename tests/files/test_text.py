"""A table as people save it gives the clean file's features and labels, or an error that names the cause."""

import bz2
import gzip
import lzma

import numpy as np
import pandas
import pytest

from gpuclust.files.job import read_job
from gpuclust.files.layout import Dialect

X = np.array([[0.5, 1200.25], [0.75, -3], [1, 4.5], [10.5, 11], [10.25, 2e-7], [11.5, 1234567.5]])
LABELS = ["a", "a", "a", "bé", "bé", "bé"]
FRAME = pandas.DataFrame({"x": X[:, 0], "y": X[:, 1], "label": LABELS})
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
GERMAN = FRAME.to_csv(index=False, sep=";", decimal=",", lineterminator="\n")
BODY = CLEAN.partition("\n")[2]


@pytest.fixture
def read(tmp_path):
    def read(content, labels=("label",), name="data.csv", columns=(), drop=(), truth=None, noise=-1, **dialect):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_job(tmp_path / name, Dialect(**dialect), labels, truth, columns, drop, noise)

    return read


SAME = {
    "clean": CLEAN,
    "semicolons": GERMAN,
    "semicolons with points": CLEAN.replace(",", ";"),
    "thousands": GERMAN.replace("1200,25", "1.200,25").replace("1234567,5", "1\xa0234\xa0567,5"),
    "quoted thousands": CLEAN.replace("1200.25", '"1,200.25"').replace("-3.0", "\u22123"),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned": CLEAN.replace(",", "    "),
    "excel": "\ufeffsep=;\r\n" + GERMAN.replace("\n", ";;\r\n") + ";;;;\r\n",
    "old mac": CLEAN.replace("\n", "\r"),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n", 3).replace("\n10.5", "\n ,,\n  \n10.5"),
    "title": "Measurements of 2026, second batch\n\n" + CLEAN,
    "padded title": "Batch;;\n2026;;\n;;\n" + GERMAN,
    "comments": "# made by hand\n# " + CLEAN,
    "upper case": CLEAN.replace("label", "LABEL"),
    "pandas index": FRAME.set_axis([5, 3, 9, 1, 0, 7]).to_csv(),
    "saved twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "write.csv": FRAME.set_axis(list("123456")).to_csv(quoting=2),
    "write.table": FRAME.set_axis(list("123456")).to_csv(sep="\t", index_label=False),
    "identifiers": FRAME.assign(customer_id=[90, 31, 55, 7, 12, 64]).to_csv(index=False),
    "text": FRAME.assign(note=['two\nlines, "quoted"', "", "5", "a;b", "c", ""], day="2026-01-01").to_csv(index=False),
    "tags": FRAME.assign(tags="100000;200000;300000;400000").to_csv(index=False),
    "two index levels": FRAME.set_axis(pandas.MultiIndex.from_product([[7, 8], [1, 2, 3]])).to_csv(),
    "short rows": CLEAN.replace("label\n", "label,note\n").replace(",a\n", ",a,checked\n", 1),
    "numbered columns": FRAME.set_axis([0, 1, "label"], axis=1).to_csv(index=False),
    "years": FRAME.set_axis([2019, 2020, "label"], axis=1).to_csv(index=False),
}


@pytest.mark.parametrize("form", SAME)
def test_as_the_clean_file(read, form):
    job = read(SAME[form])
    np.testing.assert_array_equal(job.X, X)
    assert [each.tolist() for each in job.labelings.values()] == [LABELS]


@pytest.mark.parametrize("above", ["", "A title\n", "0,1,2\n"])
def test_columns_without_names_go_by_position(read, above):
    job = read(above + BODY, labels=["2"])
    np.testing.assert_array_equal(job.X, X)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed(read, suffix, module):
    packed = module.compress(GERMAN.encode())
    np.testing.assert_array_equal(read(packed, name=f"data.csv.{suffix}").X, X)
    with pytest.raises(ValueError, match="Cannot read"):
        read(packed[:-30], name=f"data.csv.{suffix}")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_asked_for(read, encoding):
    with pytest.raises(ValueError, match="--encoding"):
        read(GERMAN.encode(encoding))
    assert read(GERMAN.encode(encoding), encoding=encoding).labelings["label"].tolist() == LABELS


@pytest.mark.parametrize("cell", ["", "n/a", "NaN", "inf", "oops", "12%", "1.2.3"])
@pytest.mark.parametrize(("row", "good"), [(0, "0.5"), (4, "10.25")])
def test_one_bad_cell_is_an_error(read, cell, row, good):
    with pytest.raises(ValueError, match=rf"row {row} \(line {row + 4}\), column 'x'"):
        read("Title\n\n" + CLEAN.replace(f"\n{good},", f"\n{cell},"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty|No columns"),
        ("x,y,label\n", "no rows"),
        (CLEAN + "1,2,a,3\n", "line 8, has more cells"),
        (CLEAN + BODY * 30 + "1,2,a,3\n", "line 188"),
        (CLEAN + "1", r"row 6 \(line 8\)"),
        (CLEAN + CLEAN, r"row 6 \(line 8\) repeats the header"),
        (CLEAN + BODY + f"{2 * X[:, 0].sum()},{2 * X[:, 1].sum()},Total\n", "totals"),
        (CLEAN + '1,2,"a\n', "EOF inside string"),
        (CLEAN + "5.75,205963,Average\n", "means"),
        ('x\tlabel\n1\t"a\n2\tb\n3\tc"\n9\td\n8\te\n', "line 2, opens a quotation"),
        ("x,y,label\nNA,NA,a\n" + BODY, "row 0"),
        ("x,label\n1,1\n2,NA\n3,2\n", "row 1 .*'NA' is no label"),
        ("x,label\n5%,a\n6%,a\n7%,b\n", "'5%' is no finite number, and 2 more"),
        ("x\tlabel\n1,234\ta\n5,678\tb\n", "--decimal"),
        ("x;label\n1.234;a\n567;b\n", "--decimal"),
        ("name,label\nx,a\ny,a\n", "no column of numbers"),
        ("x,label,label\n1,a,b\n2,a,b\n", "2 columns named"),
        (b"\x00\x01\xff\xfe" * 20, "not UTF-8|no column"),
    ],
)
def test_refused_with_the_cause(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content)


def test_what_the_cells_leave_open_is_asked_for(read):
    whole = "0,1,2\n5,3,1\n4,4,2\n"
    with pytest.raises(ValueError, match="--header or --no-header"):
        read(whole, ())
    assert [len(read(whole, (), header=answer).X) for answer in (True, False)] == [2, 3]
    assert len(read("1,2\n5,3\n4,4\n", ()).X) == 3
    with pytest.raises(ValueError, match=r"oops.*--header"):
        read("1.5,oops,3\n" + "2.5,4,1\n" * 4, ())
    assert [read("x\ty\n1,234\t1\n", (), decimal=mark).X["x"][0] for mark in ".,"] == [1234, 1.234]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name,x\nbob,n.d.\na,1.5\nb,2.5\nc,9.5\n", "row 0 .*'n.d.'"),
        ("user,3,7,12\n" + "a,0.1,0.2,0.3\n" * 3, "--header"),
        ("sample,400.5,410.5\n" + "a,0.1,0.2\nb,0.3,0.1\n" * 2, "--header"),
        ('x\n1.5\n""\n2.5\n', "row 1 .*empty"),
    ],
)
def test_no_row_is_lost_or_gained_without_a_word(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content, ())


def test_one_column(read):
    assert read("1,5\n2,5\n", (), decimal=",").X["0"].tolist() == [1.5, 2.5]
    assert read("Messung vom Montag\nx\n1.100,5\n2 200,5\n", ()).X["x"].tolist() == [1100.5, 2200.5]
    assert read("# my points\n10,20\n11,21\n50,60\n", ()).X.shape == (3, 2)
    assert read("5,6\n4.9,3.1\n4.7,3.2\n6.3,2.5\n", ()).X.shape == (4, 2)
    assert read("x\n1,5\n2\n-3,25\n4,5\n", ()).X["x"].tolist() == [1.5, 2, -3.25, 4.5]
    assert read("1\n2\n3\n4\n5\n6\n7\n8\n9\n", ()).X.shape == (9, 1)


def test_a_mark_that_first_shows_far_down(read):
    for last in ("2,5", "2.5"):
        assert read("x;y\n" + "3;4\n" * 200 + f"{last};4\n", ()).X["x"].iloc[-1] == 2.5


def test_what_is_used_and_left_out_is_named(read):
    frame = pandas.concat([FRAME] * 2, ignore_index=True).assign(id=range(1, 13), kind=1, flag=[True, False] * 6, z=2.0)
    job = read(frame.assign(town="Ulm", gap=None).to_csv(index=False), truth="kind", drop=["z"])
    assert job.used == ["x", "y", "flag"]
    reasons = ["label (labels)", "id (row numbers)", "kind (truth)", "z (dropped)", "town (text)", "gap (empty)"]
    assert job.left_out == reasons
    assert read(frame.to_csv(index=False), columns=["id,x", "label"]).used == ["x", "id"]


@pytest.mark.parametrize(
    ("cells", "noise", "expected"),
    [
        (["-1", "2", "10"], -1, [-1, 2, 10]),
        (["-1.0", "2.0", "1e1"], -1, [-1, 2, 10]),
        (["1.1", "1.10", "2"], -1, ["1.1", "1.10", "2"]),
        (["007", "7", "-1"], -1, ["007", "7", -1]),
        (["NA", "EU", "-1"], None, ["NA", "EU", "-1"]),
        (["NA", "1", "2"], "NA", ["NA", "1", "2"]),
    ],
)
def test_labels_keep_their_meaning(read, cells, noise, expected):
    job = read("x,label\n" + "".join(f"0.5,{cell}\n" for cell in cells), noise=noise)
    assert job.labelings["label"].tolist() == expected


def test_timestamps_keep_every_digit(read):
    assert np.ptp(read("t,label\n1700000000000000001,a\n\n1700000000000000002,b\n").X["t"]) == 1


SALES = pandas.DataFrame(np.random.default_rng(0).normal(20, 3, (30, 3)).round(2), columns=list("abc"))
SUMS, MEANS = SALES.sum().round(2).tolist(), SALES.mean().round(2).tolist()


def with_last_rows(rows, names="name"):
    keys = [f"p{row}" for row in range(30)] if names == "name" else range(1001, 1031)
    table = pandas.concat([pandas.Series(keys, name=names), SALES], axis=1).to_csv(index=False)
    return table + "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    "rows",
    [
        [["Total", SUMS[0], *MEANS[1:]]],
        [["TOTAL:", *SUMS[:2], 30]],
        [["", SUMS[0], *MEANS[1:]]],
        [["Total", *SUMS], ["Average", *MEANS]],
        [["Mean", *MEANS], ["Max", *SALES.max()]],
        [["", *SUMS], ["", *MEANS]],
        [["World", *np.round(SUMS)]],
        SALES.agg(["sum", "mean", "std", "min", "max"]).reset_index().to_numpy(),
    ],
)
def test_totals_of_any_kind_are_refused(read, rows):
    with pytest.raises(ValueError, match=r"row 30 \(line 32\) holds the totals"):
        read(with_last_rows(rows), ())


@pytest.mark.parametrize("rows", [[["Total", 10, 30, 12]], [["p", *MEANS]], [["p", SUMS[0], 10, 12]]])
def test_a_last_row_that_only_resembles_totals_is_data(read, rows):
    assert len(read(with_last_rows(rows), ()).X) == 31


@pytest.mark.parametrize(("line", "name"), [(1, "Total"), (1, "World"), (9, "World")])
def test_totals_higher_up_are_refused(read, line, name):
    lines = with_last_rows([]).splitlines()
    lines.insert(line, ",".join(map(str, [name, *SUMS])))
    with pytest.raises(ValueError, match=rf"line {line + 1}\) holds the totals"):
        read("\n".join(lines), ())


def test_chance_sums_and_counts_of_no_are_data(read):
    assert len(read("x\n1\n-2\n0\n2\n-1\n1\n-2\n2\n1\n2\n", ()).X) == 10
    assert len(read("q,a,b\nPoor,1,10\nGood,9,30\nFair,4,15\nGreat,8,28\nAverage,5.5,40\n", ()).X) == 5
    assert read("No,Votes Yes,Votes No\n4,120,340\n7,500,210\n9,330,95\n", ()).used == ["Votes Yes", "Votes No"]


def test_a_grade_named_average_is_data(read):
    assert len(read(with_last_rows([["Average", *MEANS]]).replace("p3,", "Average,"), ()).X) == 31


def test_a_footer_is_blamed_rather_than_its_column(read):
    with pytest.raises(ValueError, match=r"line 32.*totals or a note, remove it"):
        read(with_last_rows([["Source: a survey"]], "Customer No."), ())
    assert read(with_last_rows([], "Customer No."), ()).used == list("abc")


@pytest.mark.parametrize("years", [[2021, 2022, 2023], [2023, 2022, 2021], [2000, 2010, 2020]])
@pytest.mark.parametrize("whole", ["a", "abc"])
def test_years_above_whole_numbers_are_not_data(read, years, whole):
    table = (SALES * 100).astype(dict.fromkeys(whole, int)) * 3
    text = table.set_axis(years, axis=1).to_csv(index=False)
    if years[0] == 2000:
        with pytest.raises(ValueError, match="--header or --no-header"):
            read(text, ())
    assert read(text, (), header=years[0] == 2000 or None).X.shape == (30, 3)


@pytest.mark.parametrize(
    "content",
    [
        "name,2019,2020,2019\na,1,5,3\nb,7,2,9\nc,4,4,1\n",
        "country,2020\na,10\nb,70\nc,40\n",
        "2019,2020,2021\n1950,2010,1990\n2040,1930,2000\n",
        "2001,2002,2003\n1500,1501,1502\n2500,2501,2502\n",
    ],
)
def test_years_that_may_be_data_are_asked_about(read, content):
    with pytest.raises(ValueError, match="--header or --no-header"):
        read(content, ())


def test_rows_of_years_are_data(read):
    assert len(read("1901,1980\n1920,1999\n1899,1950\n1950,2020\n", ()).X) == 4


@pytest.mark.parametrize("first_value", [0, 1])
def test_consecutive_integers_under_a_plain_name_are_ambiguous(read, first_value):
    content = "dose,response\n" + "".join(f"{first_value + row},{row**2 / 7}\n" for row in range(10))
    with pytest.raises(ValueError, match=r"'dose' .* row numbers or a feature. Pass --drop dose .* --columns"):
        read(content, ())
    assert read(content, (), columns=["dose,response"]).used == ["dose", "response"]
    assert read(content, (), drop=["dose"]).used == ["response"]


@pytest.mark.parametrize(
    "rows",
    [
        "Poor,1,10\nGood,3,30\nAverage,2,20\n",
        "Average,2,20\nPoor,1,10\nGood,3,30\n",
        "Poor,1,10\nGood,3,30\nPoor,1,12\nGood,3,28\nAverage,2,20\nGood,3,31\n",
        "Small,1001,2020\nLarge,1004,2021\nLarge,1003,2023\nAverage,1001,2024\n",
    ],
)
def test_a_rating_named_average_is_no_row_of_means(read, rows):
    assert len(read("rating,a,b\n" + rows, ()).X) == rows.count("\n")


@pytest.mark.parametrize("units", ["cm,kg,", "[cm],[kg],-", ",kg,", "-,-,", "(m/s),%,name"])
def test_a_row_of_units_is_named(read, units):
    with pytest.raises(ValueError, match=r"\(line 2\) is a row of units"):
        read(f"x,y,label\n{units}\n{BODY}")


@pytest.mark.parametrize(
    ("row", "labels"),
    [(["Total", *SUMS], ()), (["", *SUMS], ["id"]), (["Total", SUMS[0], "", ""], ()), (["", SUMS[0], "", SUMS[2]], ())],
)
def test_a_row_of_totals_with_text_or_empty_cells_is_named(read, row, labels):
    with pytest.raises(ValueError, match=r"\(line 32\) holds the totals"):
        read(with_last_rows([row], "id"), labels)


@pytest.mark.parametrize("name", ["Subtotal", "North Total", "Total north"])
def test_subtotals_are_rejected(read, name):
    lines = with_last_rows([]).splitlines()
    lines.insert(6, ",".join(map(str, [name, *SALES[:5].sum().round(2)])))
    with pytest.raises(ValueError, match=r"\(line 7\) holds subtotals"):
        read("\n".join(lines), ())
    assert len(read(with_last_rows([]).replace("p5,", f"{name},"), ()).X) == 30


@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_a_million_columns_are_rejected_before_they_are_parsed(read, monkeypatch, separator):
    monkeypatch.setattr("gpuclust.files.text.find_layout", None)
    with pytest.raises(ValueError, match="1,000,000 columns, but at most 100,000"):
        read((separator.join("7" * 10**6) + "\n") * 2, ())


def test_dates_saved_as_serial_numbers_are_left_out(read):
    content = FRAME.assign(order_date=45356 + np.arange(6), days_to_date=np.arange(6) * 9).to_csv(index=False)
    job = read(content)
    assert (job.used, job.left_out) == (["x", "y", "days_to_date"], ["label (labels)", "order_date (dates or times)"])
    assert read(content, columns=["order_date"]).used == ["order_date"]
