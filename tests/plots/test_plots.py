import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from support.samples import example, make

import gpuclust
from gpuclust.clusterers.kmeans import KMeans

Figure = pytest.importorskip("matplotlib.figure").Figure
X, LABELS = make("blobs", 120, 3, 4)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def marks(ax):
    return {line.get_label(): np.ravel(line.get_data()).tolist() for line in ax.lines}


@pytest.mark.parametrize("k", [3, 200])
def test_bands_reach_each_clusters_best_and_worst_row_with_few_corners(ax, k):
    rows, labels = make("blobs", 50_000, 2, k)
    found = gpuclust.silhouette(rows, labels, metric="sqeuclidean")
    assert found.plot(ax) is ax
    bands = [path.vertices[:, 0] for path in ax.collections[0].get_paths()]
    for cluster, band in enumerate(bands):
        assert {found.values[labels == cluster].min(), found.values[labels == cluster].max()} <= set(band)
    assert len(bands) == k
    assert sum(map(len, bands)) < 10_000
    assert 3 <= len(ax.get_yticks()) < 30


def test_curves_mark_the_picks_without_a_refit(ax, monkeypatch):
    report = gpuclust.sweep(example("nine")[0], k=range(1, 7))
    monkeypatch.setattr(KMeans, "fit", pytest.fail)
    assert report.plot("elbow", ax) is ax
    np.testing.assert_array_equal(ax.lines[0].get_data(), report.table[["k", "inertia"]].T)
    assert (
        marks(ax)["elbow: kmeans k=3"] == marks(ax)["recommended: kmeans k=3"] == [3, report.best().scores["inertia"]]
    )
    with pytest.raises(ValueError, match="index must be one of"):
        report.plot("dbcv", ax)


def test_without_axes_every_index_gets_a_panel():
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    report = gpuclust.sweep(X, "dbscan", min_samples=[3, 5], indices=["dbcv", "dunn"])
    figure = report.plot()
    assert [(each.get_xlabel(), each.get_ylabel()) for each in figure.axes] == [("eps", "dbcv"), ("eps", "dunn")]
    assert {"dbscan min_samples=3", "dbscan min_samples=5"} <= set(marks(figure.axes[0]))
    pyplot.close(figure)


def test_the_cut_crosses_a_branch_for_each_cluster(ax):
    gpuclust.sweep(X, "average", k=4).best().plot_dendrogram(ax)
    height = ax.lines[0].get_ydata()[0]
    links = [link[:, 1] for each in ax.collections for link in each.get_segments()]
    assert sum(int(foot < height < link[1]) for link in links for foot in link[[0, 3]]) == 4


def test_the_k_distances_with_their_knee(ax):
    report = gpuclust.sweep(X, "dbscan", min_samples=4)
    middle = report.candidates[6]
    middle.plot_k_distances(ax)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.sort(gpuclust.k_distances(X, 3)))
    assert ax.lines[2].get_ydata()[0] == pytest.approx(middle.params["eps"], rel=0.01)
    with pytest.raises(ValueError, match="no cut of a tree"):
        middle.plot_dendrogram(ax)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "precomputed"])
def test_a_plane_keeps_its_distances_and_marks_noise_and_the_misassigned(target, ax, metric):
    flat, labels = X[:, :2] @ [[1, 0, 2], [0, 1, 1]], np.where(np.arange(120) < 7, -1, LABELS)
    best = gpuclust.evaluate(squareform(pdist(flat)) if metric == "precomputed" else flat, labels, metric=metric).best()
    best.plot_projection(ax)
    drawn = {each.get_label().strip(): each.get_offsets() for each in ax.collections}
    ratios = pdist(ax.collections[0].get_offsets()) / pdist(flat[7:])
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-6)
    wrong = len(best.silhouette().misassigned)
    assert (len(drawn["noise (7)"]), len(drawn[f"misassigned ({wrong})"])) == (7, wrong)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


def test_the_page_stands_alone_and_keeps_text_as_text(tmp_path):
    names = np.array(["<script>alert(1)</script>", "$a^{$", "_日本語", '"><video \x01'])
    report = gpuclust.evaluate(X, {"</td><script>": names[LABELS], "one": LABELS * 0}, indices="silhouette")
    report.to_html(tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert not page.tags & {"script", "video"}
    assert {*names[:3], "</td><script>", "Scores", "Cluster sizes", "Worst rows", "Settings"} <= set(page.texts)
    assert all(link.startswith("data:") for link in page.links)
    images = [ElementTree.fromstring(base64.b64decode(re.sub(".*,", "", link))) for link in page.links[1:]]
    assert len(images) == 3
    for image in images[1:]:
        assert set(names[:3]) <= {text.strip() for text in image.itertext()}


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (np.ones((5, 3)), {"method": "ward", "k": [1, 2]}),
        ([0, 0, 0, 9, 9, 9], {"method": "dbscan", "min_samples": 2, "eps": [1, 2], "indices": "dunn"}),
        (X[:9], {"k": [1, 9], "indices": "silhouette"}),
    ],
)
def test_odd_reports_give_a_page(tmp_path, rows, options):
    gpuclust.sweep(rows, **{"indices": ["silhouette", "inertia"]} | options).to_html(tmp_path / "page.html")
    assert "Settings" in Page(tmp_path / "page.html").texts
