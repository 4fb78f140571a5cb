"""A report as a table, as text and as a notebook's HTML."""

import html
import math
import textwrap
from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

from gpuclust.inputs.errors import counted, listed, printable
from gpuclust.selection.candidate import Candidate
from gpuclust.selection.catalog import LOWER_IS_BETTER
from gpuclust.selection.rules import CURVE_RULES, Pick

if TYPE_CHECKING:
    import pandas

MOST_ROWS, MOST_RANKED, MOST_NOTES, TEXT_WIDTH = 20, 12, 3, 116
UNSHOWN_SETTINGS = ("indices", "n_rows", "n_features", "working_memory", "threads", "w", "V", "VI")


def table(candidates: Sequence[Candidate]) -> "pandas.DataFrame":
    import pandas

    def gapped(values: list[Any]) -> Any:
        """An integer stays one beside the gaps that other methods leave."""
        is_numeric = all(value is None or isinstance(value, Real) for value in values)
        return pandas.array(values) if is_numeric and any(value is None for value in values) else values

    facts = dict.fromkeys(key for each in candidates for key in each.facts)
    figures = {
        "n_clusters": [each.n_clusters for each in candidates],
        "coverage": [each.coverage for each in candidates],
        "smallest": [each.sizes.min().item() if each.n_clusters else 0 for each in candidates],
        "largest": [each.sizes.max(initial=0).item() for each in candidates],
        **{key: gapped([each.facts.get(key) for each in candidates]) for key in facts},
        **{index: [each.scores[index] for each in candidates] for index in candidates[0].scores},
        "note": [each.note for each in candidates],
    }
    columns: dict[str, Any] = {"method": [each.method for each in candidates]}
    for key in dict.fromkeys(key for each in candidates for key in each.params):
        column = gapped([each.params.get(key) for each in candidates])
        columns[f"param_{key}" if key in figures or key == "method" else key] = column
    names = pandas.Index([each.name for each in candidates], name="name", tupleize_cols=False)
    return pandas.DataFrame(columns | figures, index=names)


def number(value: float) -> str:
    """Four digits, with an exponent only at extreme scales."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:#.4g}" if math.isfinite(value) else str(value)


def verdict(rule: str, picks: Mapping[str, Pick], near_ties: Sequence[Hashable]) -> list[str]:
    best, caveat, is_top = picks[rule]
    if best is None:
        return [f"No recommendation: {caveat}."]
    if rule in CURVE_RULES:
        reason = f"the pick of the {rule} rule" + (f", although {caveat}" if caveat else "")
    else:
        among = "" if is_top else " of those not passed over"
        reason = (
            f"for the {'lowest' if rule in LOWER_IS_BETTER else 'highest'} {rule}{among}, {number(best.scores[rule])}"
        )
        if f"{rule}_low" in best.scores:
            reason += f" (95% interval {number(best.scores[f'{rule}_low'])} to {number(best.scores[f'{rule}_high'])})"
    noise = f"; {1 - best.coverage:.1%} of the rows are noise" if best.coverage < 1 else ""
    lines = [
        f"Recommended: {best.name}, {reason}.",
        f"Cluster sizes: {listed(f'{size:,.10g}' for size in sorted(best.sizes.tolist(), reverse=True))}{noise}.",
    ]
    if near_ties:
        lines.append(f"Too close to tell apart from it: {listed(near_ties)}.")
    voters: dict[Hashable, list[str]] = {}
    for other, (candidate, caveat, _) in picks.items():
        # The least inertia is nearly always that of the most clusters.
        if other not in (rule, "inertia") and candidate is not None:
            voters.setdefault(candidate.name, []).append(f"{other} (but {caveat})" if caveat else other)
    if voters:
        lines.append("Other picks: " + "; ".join(f"{name} by {', '.join(by)}" for name, by in voters.items()) + ".")
    return lines


class Summary(NamedTuple):
    heading: str
    table: "pandas.DataFrame"
    best: int | None
    """The recommended row's position in it."""
    lines: list[str]
    settings: str

    def text(self) -> str:
        import pandas

        wrapped = (
            textwrap.fill(printable(line), TEXT_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
            for line in (*self.lines, self.settings)
        )
        names = [f"{'*' if place == self.best else ' '} {name}" for place, name in enumerate(self.table.index)]
        with pandas.option_context("display.unicode.east_asian_width", True):
            return "\n".join([self.heading, "", self.table.set_axis(names).to_string(), "", *wrapped])

    def html(self) -> str:
        first, *rest = (f"<p>{html.escape(line)}</p>" for line in (self.heading, *self.lines, self.settings))
        # Notebooks would otherwise typeset a name with dollar signs in it as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{first}{self.table.to_html(escape=True)}{"".join(rest)}</div>'
        )


def summary(
    whole: "pandas.DataFrame",
    rule: str,
    choices: Mapping[str, Hashable],
    lines: Sequence[str],
    settings: Mapping[str, Any],
    is_short: bool,
) -> Summary:
    """If ``is_short``, a long table is cut to the picks and the best of the rest."""
    heading = f"{counted(len(whole), 'labeling')} of {settings['n_rows']:,} x {settings['n_features']:,} data"
    shown = whole
    if is_short and len(whole) > MOST_ROWS:
        index = rule if rule in whole else "inertia"
        ranks = whole[index].rank(method="first", ascending=index in LOWER_IS_BETTER, na_option="bottom")
        shown = whole[(ranks <= MOST_RANKED) | whole.index.isin(list(choices.values()))]
        heading += f"; the picks and the best by {index} are shown, and .table has all"
    counts = ["n_clusters", "smallest", "largest"]
    figures = [*(["coverage"] if (whole["coverage"] < 1).any() else []), *settings["indices"]]
    cells = shown[counts].assign(**{name: shown[name].map(number) for name in figures})
    best = next((place for place, name in enumerate(shown.index) if rule in choices and name == choices[rule]), None)

    notes = [f"{name}: {note}" for name, note in whole["note"].items() if note]
    if is_short and len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [f"{len(notes) - MOST_NOTES:,} more have a note in .table."]
    used = (
        f"{key}={getattr(value, '__name__', value)}"
        for key, value in settings.items()
        if key not in UNSHOWN_SETTINGS and value is not None
    )
    cells = cells.set_axis(list(map(printable, shown.index)))
    return Summary(heading, cells, best, [*lines, *notes], f"Settings: {', '.join(used)}")
