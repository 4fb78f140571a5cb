"""A report as one HTML page that needs no other file, no network and no script."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from html import escape
from typing import TYPE_CHECKING, Any

from gpuclust.clusterers.method import Family
from gpuclust.inputs.errors import printable
from gpuclust.plots.canvas import SIZE, need_matplotlib
from gpuclust.selection.candidate import Candidate
from gpuclust.selection.charts import PANEL_SIZE
from gpuclust.selection.display import Summary, number

if TYPE_CHECKING:
    import pandas

OPENING = '<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="gpuclust">'
WORST_ROWS, MOST_CLUSTERS = 20, 500
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 72rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem } h2 { font-size: 1.2rem; margin-top: 2.2rem }
.verdict { font-size: 1.15rem; font-weight: 600; border-left: 4px solid #c1121f; padding-left: .8rem }
.scroll { overflow: auto; max-height: 34rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: break-word }
th, td { max-width: 18rem; padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #e2e2e2 }
th:first-child { text-align: left } thead th { position: sticky; top: 0; background: #f3f3f3 }
tbody th { font-weight: normal } tr.best > * { background: #fdecec; font-weight: 600 }
.plots { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(min(21rem, 100%), 1fr)) }
.plots.large { grid-template-columns: repeat(auto-fill, minmax(min(30rem, 100%), 1fr)) }
img { width: 100% }
"""


def _text(value: Any) -> str:
    return escape(printable(value))


def _table(corner: str, frame: "pandas.DataFrame", best: int | None = None) -> str:
    def line(place: int, name: Any, *cells: Any) -> str:
        opening = '<tr class="best">' if place == best else "<tr>"
        return f"{opening}<th>{_text(name)}</th>{''.join(f'<td>{_text(cell)}</td>' for cell in cells)}</tr>"

    head = "".join(f"<th>{_text(name)}</th>" for name in (corner, *frame.columns))
    body = "\n".join(line(place, *row) for place, row in enumerate(frame.itertuples(name=None)))
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table></div>'


def _images(plots: Mapping[str, Callable[..., Any]], size: tuple[float, float]) -> str:
    """SVG with real text, so that the browser's fonts show labels in any script. As images, they can run nothing."""
    import matplotlib
    from matplotlib.figure import Figure

    images = []
    for title, draw in plots.items():
        figure, drawn = Figure(size, layout="constrained"), io.BytesIO()
        settings: Any = {
            "svg.fonttype": "none",
            "svg.hashsalt": "gpuclust",
            "svg.image_inline": True,
            "text.usetex": False,
        }
        with matplotlib.rc_context(settings), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            draw(ax=figure.add_subplot())
            figure.savefig(drawn, format="svg", dpi=160, metadata={"Date": None})
        source = f"data:image/svg+xml;base64,{base64.b64encode(drawn.getvalue()).decode()}"
        images.append(f'<img alt="{_text(title)}" src="{source}">')
    return f'<div class="plots{" large" * (size == SIZE)}">{"".join(images)}</div>'


def _on_best(best: Candidate) -> Iterator[str]:
    import pandas

    assert best.labeling is not None
    silhouette = best.silhouette() if best.has_silhouette else None
    plots: dict[str, Callable[..., Any]] = {} if silhouette is None else {"silhouette plot": silhouette.plot}
    plots["projection"] = best.plot_projection
    if best.structure is not None:
        plots |= {"dendrogram": best.plot_dendrogram} if best.family is Family.TREE else {"knee": best.plot_k_distances}
    yield f"<h2>A closer look at {_text(best.name)}</h2>{_images(plots, SIZE)}"

    clusters = pandas.DataFrame({"size": best.sizes}, best.labeling.names[: best.n_clusters])
    if silhouette is not None:
        clusters["mean silhouette"] = list(map(number, silhouette.clusters["mean"]))
        clusters["below 0"] = [f"{share:.1%}" for share in silhouette.clusters["share_negative"]]
        clusters["usual neighbour"] = silhouette.clusters["neighbor"].to_numpy()
    yield "<h2>Cluster sizes</h2>"
    if len(clusters) > MOST_CLUSTERS:
        yield f"<p>The {MOST_CLUSTERS} largest of {len(clusters):,}.</p>"
    yield _table("label", clusters.sort_values("size", ascending=False, kind="stable").head(MOST_CLUSTERS))
    if silhouette is not None:
        worst = silhouette.to_frame().dropna(subset="b").nsmallest(WORST_ROWS, "silhouette")
        yield (
            f"<h2>Worst rows</h2><p>{len(silhouette.misassigned):,} of {len(silhouette.rows):,} scored rows are closer "
            "to another cluster than to their own. a and b are the mean distances to the two.</p>"
        )
        yield _table("row", worst.assign(**{key: worst[key].map(number) for key in ("silhouette", "a", "b")}))


def page(
    summary: Summary, curves: Mapping[str, Callable[..., Any]], best: Candidate | None, settings: Mapping[str, Any]
) -> str:
    import pandas

    need_matplotlib()
    verdict, *others = summary.lines
    used = {key: getattr(value, "__name__", value) for key, value in settings.items() if value is not None}
    used["indices"] = ", ".join(used["indices"])
    parts = [
        OPENING,
        '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; img-src data:; '
        "style-src 'unsafe-inline'\">",
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">',
        f"<title>gpuclust: {_text(summary.heading)}</title><style>{STYLE}</style></head><body>",
        f'<h1>{_text(summary.heading)}</h1><p class="verdict">{_text(verdict)}</p>',
        *(f"<p>{_text(line)}</p>" for line in others),
        f"<h2>Scores</h2>{_table('labeling', summary.table, summary.best)}",
        f"<h2>Indices</h2>{_images(curves, PANEL_SIZE)}" if len(summary.table) > 1 else "",
        *(() if best is None else _on_best(best)),
        f"<h2>Settings</h2>{_table('setting', pandas.DataFrame({'value': list(used.values())}, list(used)))}",
        "</body></html>\n",
    ]
    return "\n".join(parts)
