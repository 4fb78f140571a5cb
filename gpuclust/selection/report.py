"""The result of scoring many labelings."""

import os
import warnings
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from gpuclust.clusterers.method import Family
from gpuclust.inputs.array_protocols import is_instance
from gpuclust.plots.canvas import new_figure
from gpuclust.runtime.config import check_choice
from gpuclust.selection import charts, display, records, remarks, rules
from gpuclust.selection.candidate import Candidate
from gpuclust.selection.identity import RunIdentity
from gpuclust.selection.page import page
from gpuclust.selection.rules import CURVE_RULES, Pick
from gpuclust.selection.source import Data, Source
from gpuclust.storage.atomic import refuse_unwritable, write_text
from gpuclust.storage.checkpoint import open_checkpoint
from gpuclust.storage.folder import Folder

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Candidates with their scores, and the picks among them. ``report[name]`` is a candidate; printing sums it up."""

    candidates: tuple[Candidate, ...]
    settings: dict[str, Any]
    """Enough to repeat the run."""
    _identity: RunIdentity | dict[str, str]
    _remarks_on_data: tuple[str, ...] = ()
    _one_cluster: tuple[Candidate, ...] = ()
    """What the gap statistic may pick although the grid lacks it."""

    def __len__(self) -> int:
        return len(self.candidates)

    def __iter__(self) -> Iterator[Candidate]:
        return iter(self.candidates)

    def __contains__(self, name: object) -> bool:
        return any(candidate.name == name for candidate in (*self, *self._one_cluster))

    def __getitem__(self, name: Hashable) -> Candidate:
        for candidate in (*self, *self._one_cluster):
            if candidate.name == name:
                return candidate
        raise KeyError(
            f"No labeling is named {name!r}. The names are the table's index, such as {self.candidates[0].name!r}."
        )

    @cached_property
    def table(self) -> "pandas.DataFrame":
        """A row for each labeling: its origin, its clusters' sizes, a column for each index, and a note."""
        return display.table(self.candidates)

    @cached_property
    def _picks(self) -> dict[str, Pick]:
        picks = {}
        for index in self.settings["indices"]:
            if index == "gap":
                picks[index] = rules.gap([*self, *self._one_cluster])
            else:
                picks[index] = rules.by_index(self.candidates, index)
            if index == "inertia":
                picks["elbow"] = rules.elbow(self.candidates)
        if any(each.family is Family.TREE for each in self):
            picks["height_jump"] = rules.height_jump(self.candidates)
        return picks

    @property
    def rule(self) -> str:
        """What `best` goes by: the silhouette, or else the first rule that has a pick. The least inertia comes last.

        DBCV comes first if every method is density-based.
        """
        if "dbcv" in self._picks and all(each.family is Family.DENSITY for each in self):
            return "dbcv"
        return min(
            self._picks, key=lambda rule: (rule != "silhouette", not self._picks[rule].candidate, rule == "inertia")
        )

    @property
    def choices(self) -> dict[str, Hashable]:
        """The name of each rule's pick. A rule that has none is left out."""
        return {rule: pick.candidate.name for rule, pick in self._picks.items() if pick.candidate is not None}

    def best(self, rule: str | None = None) -> Candidate:
        """Return the recommended candidate, or the pick of one index, of "elbow", of "gap" or of "height_jump".

        A labeling that clusters under half of the rows, or only splits off outliers, is passed over while any other
        qualifies. An elbow that is no clear bend comes with a warning.
        """
        rule = self.rule if rule is None else rule
        if rule not in self._picks:
            raise ValueError(
                f"This report has no rule {rule!r}. It has {', '.join(self._picks)}; others follow from indices=."
            )
        candidate, caveat, _ = self._picks[rule]
        if candidate is None:
            raise ValueError(f"There is no best labeling: {caveat}.")
        if caveat:
            warnings.warn(f"The {rule} rule picks {candidate.name}, but {caveat}.", UserWarning, stacklevel=2)
        return candidate

    @property
    def near_ties(self) -> list[Hashable]:
        """The names of those too close to `best` to tell apart, closest first."""
        if self.rule in CURVE_RULES or self.rule not in self.choices:
            return []
        return [candidate.name for candidate in rules.near_ties(self.candidates, self.rule)]

    @property
    def remarks(self) -> list[str]:
        """What could mislead a reader of these scores."""
        best = self._picks[self.rule].candidate
        if best is None:
            return list(self._remarks_on_data)
        return [
            *self._remarks_on_data,
            *remarks.on_shape(self.candidates),
            *remarks.on_chaining(self.candidates),
            *remarks.on_choice(self.candidates, best, self.rule),
            *remarks.on_plateau(self.candidates, best),
            *remarks.on_range(self.candidates, best),
        ]

    def _summary(self, *, is_short: bool) -> display.Summary:
        lines = [*display.verdict(self.rule, self._picks, self.near_ties), *(f"Note: {each}" for each in self.remarks)]
        return display.summary(self.table, self.rule, self.choices, lines, self.settings, is_short)

    def __repr__(self) -> str:
        return self._summary(is_short=True).text()

    def _repr_html_(self) -> str:
        return self._summary(is_short=True).html()

    def plot(self, index: str | None = None, ax: "Axes | None" = None) -> "Axes | Figure":
        """Draw an index against k, eps or the labelings, and mark the picks. On the inertia, that is the elbow.

        Without arguments, this returns a figure with every index. Otherwise it returns the axes, and the index is by
        default the one that `best` goes by.
        """
        indices = self.settings["indices"]
        if ax is None and is_instance(index, "matplotlib.axes", "Axes"):
            return self.plot(ax=cast("Axes", index))
        if index is None and ax is None:
            figure = new_figure(charts.grid_size(len(indices)))
            for each, panel in zip(indices, charts.grid_of(figure, len(indices)), strict=True):
                self.plot(each, panel)
            return figure
        index = index or self.rule
        index = "inertia" if index in ("elbow", "height_jump") and "inertia" in indices else index
        check_choice("index", index, indices)
        return charts.draw_index(ax, self.candidates, self._picks, self.rule, index)

    def _page(self, summary: display.Summary) -> str:
        curves = {index: partial(self.plot, index) for index in self.settings["indices"]}
        return page(summary, curves, self._picks[self.rule].candidate, self.settings)

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page: the recommendation, table, plots, cluster sizes, worst rows and settings."""
        refuse_unwritable(path := Path(path).expanduser())
        write_text(path, self._page(self._summary(is_short=False)))

    def _record(self) -> records.Record:
        best = self._picks[self.rule].candidate
        return {
            "settings": self.settings,
            "choices": self.choices,
            "remarks_on_data": list(self._remarks_on_data),
            "candidates": list(map(records.from_candidate, self)),
            "off_grid": list(map(records.from_candidate, self._one_cluster)),
            "best": best and records.from_best([*self, *self._one_cluster], best),
        }

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write the report to a new or empty directory, for `load_report`. One that holds anything else is refused."""
        identity = self._identity.to_record() if isinstance(self._identity, RunIdentity) else self._identity
        with open_checkpoint(Folder(directory), identity) as checkpoint:
            if not checkpoint.is_finished:
                checkpoint.finish(self._record())


def open_report(folder: Folder, data: Data | None) -> Report:
    saved, source = folder.report(), Source(data, {}, {})
    with folder.reading():
        record = saved["report"]
        listed, off_grid = (
            [records.to_candidate(c, source) for c in record[key]] for key in ("candidates", "off_grid")
        )
        if record["best"]:
            records.restore_best(record["best"], listed + off_grid, source)
        remarks_on_data = tuple(record["remarks_on_data"])
        return Report(tuple(listed), record["settings"], saved["identity"], remarks_on_data, tuple(off_grid))


def load_report(directory: str | os.PathLike[str]) -> Report:
    """Open what `Report.save`, ``checkpoint=`` or ``--out`` wrote. It needs no X, and runs no code from the files."""
    return open_report(Folder(directory), None)
