"""What `evaluate` and `sweep` have in common: from checked arguments, through scores, to a report."""

import math
import os
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gpuclust.clusterers.method import Family, Fit, Params
from gpuclust.indices.dataset import Dataset, open_dataset
from gpuclust.indices.embedding import is_quadratic_form
from gpuclust.indices.sampling import Sampler
from gpuclust.inputs.array_protocols import is_instance
from gpuclust.inputs.labels import Default, read_labeling
from gpuclust.inputs.metrics import EUCLIDEAN, Metric
from gpuclust.inputs.rows import Rows
from gpuclust.inputs.seeds import read_seed
from gpuclust.inputs.standardize import refuse_unsuited
from gpuclust.inputs.tables import read_table
from gpuclust.inputs.weights import refuse_weights
from gpuclust.selection import remarks
from gpuclust.selection.candidate import Candidate
from gpuclust.selection.catalog import BY_REFITTING, read_indices
from gpuclust.selection.feature_space import NO_PREPROCESSING, Preprocessing
from gpuclust.selection.gap import gaps, one_cluster
from gpuclust.selection.identity import RunIdentity
from gpuclust.selection.report import Report, open_report
from gpuclust.selection.schedule import sheets_of
from gpuclust.selection.scoring import Scorer, Sheet
from gpuclust.selection.source import Data, Source
from gpuclust.selection.stability import Refit, stabilities
from gpuclust.storage.checkpoint import NO_STEPS, Steps, open_checkpoint
from gpuclust.storage.folder import Folder
from gpuclust.version import __version__


class Entry(NamedTuple):
    name: Hashable
    method: str
    params: Params
    fit: Fit
    family: Family = Family.OTHER


class Run:
    """Making one checks the arguments and applies ``preprocessing``, so that a mistake shows before any fit."""

    def __init__(
        self,
        X: Any,
        *,
        indices: Any,
        truth: Any,
        metric: Metric,
        standardize: bool,
        sample_size: int | None,
        tolerance: float | None,
        random_state: Any,
        sample_weight: Any,
        noise: Any,
        backend: str | None,
        checkpoint: str | os.PathLike[str] | None,
        has_density: bool = False,
        preprocessing: Preprocessing = NO_PREPROCESSING,
    ) -> None:
        if standardize not in (True, False):
            raise ValueError(f"standardize must be True or False; got {standardize!r}.")
        self._folder = None if checkpoint is None else Folder(checkpoint)
        if random_state is None and self._folder and (head := self._folder.head()):
            random_state = int(head["identity"]["random_state"])
        self.seed, self._metric, self._preprocessing = read_seed(random_state), metric, preprocessing
        self._needs_standardizing = bool(standardize) and not preprocessing.steps
        if preprocessing.steps:
            table = read_table(preprocessing.transform(X, standardize, self.seed), metric, sample_weight)
            self.table = replace(table, index=X.index if is_instance(X, "pandas", "DataFrame", "Series") else None)
        else:
            self.table = read_table(X, metric, sample_weight)
        self.n_rows = len(self.table)
        if self._needs_standardizing:
            refuse_unsuited(self.table)
        self._sampler = Sampler.read(self.table, sample_size, tolerance, self.seed)
        self._truth = None if truth is None else read_labeling(truth, None, X, self.n_rows, "truth")
        self.indices = read_indices(indices, truth is not None, self._sampler is not None, has_density)
        for index in set(BY_REFITTING).intersection(self.indices):
            refuse_weights(self.table.weights, f"The index {index}")
        if "gap" in self.indices and (self.table.is_sparse or self.table.is_distances):
            raise ValueError("The gap statistic draws dense rows like those of X, and so needs dense features.")
        if "gap" in self.indices and not (metric.form.has_norm or is_quadratic_form(metric)):
            raise ValueError(f"The gap statistic compares inertias, but the {metric} metric has no centroids.")
        self._backend = backend
        self._settings = {
            "n_rows": self.n_rows,
            "n_features": len(self.table.columns) or self.n_rows,
            "indices": self.indices,
            "metric": metric.name,
            **metric.options,
            "weighted": None if self.table.weights is None else True,
            "standardize": bool(standardize),
            "sample_size": self._sampler and self._sampler.size,
            "tolerance": self._sampler and self._sampler.tolerance,
            "random_state": self.seed,
            "noise": noise.value if noise is Default.NOISE else noise,
        }

    def _prepare(self) -> Dataset:
        dataset = open_dataset(self.table, self._metric, self._backend, self._needs_standardizing)
        with dataset.backend as backend:
            precision = dataset.points(self._metric).precision
        if dataset.site is not None:
            # This gives every worker the data, and shows which backends they have.
            list(dataset.map(lambda *_: None, None, [()] * dataset.n_workers))
        resources = {"threads": backend.workers, "working_memory": backend.settings["working_memory"]}
        self._settings |= {"backend": backend.name, **resources, "dtype": precision.name, "version": __version__}
        return dataset

    def _candidate(self, source: Source, entry: Entry, sheet: Sheet) -> Candidate:
        extras = {"silhouette": ("_low", "_high") if self._sampler else (), "gap": ("_error",)}
        columns = [index + suffix for index in self.indices for suffix in ("", *extras.get(index, ()))]
        return Candidate(
            name=entry.name,
            method=entry.method,
            params=entry.params,
            scores={column: sheet.scores.get(column, math.nan) for column in columns},
            note="; ".join(filter(None, [entry.fit.note, *(sheet.notes if entry.fit.labeling else [])])),
            facts=dict(entry.fit.facts),
            family=entry.family,
            labeling=entry.fit.labeling,
            structure=entry.fit.structure,
            _source=source,
        )

    def report(
        self, asked: dict[str, Any], make: Callable[[Dataset, Steps], tuple[list[Entry], Refit | None]]
    ) -> Report:
        """``asked`` is what decides the entries that ``make`` gives."""
        dataset, truth = self._prepare(), self._truth and self._truth.codes
        # Saved runs without this key have Euclidean centroids under every metric.
        centroid_metric = None if self._metric == EUCLIDEAN or self._metric.is_precomputed else str(self._metric)
        identity = RunIdentity(
            self.table, self._settings, {"truth": truth, "centroid_metric": centroid_metric, **asked}
        )
        # The workers' GPUs may be gone by the time a candidate is explained.
        asked_again = "numpy" if dataset.backend.name == "numpy" else "auto"
        backend_name = dataset.backend.name if dataset.site is None else asked_again
        is_private_copy = self._needs_standardizing and not isinstance(dataset.table.values, Rows)
        data = Data(dataset.table, self._metric, self._sampler, backend_name, None if is_private_copy else identity)
        if self._folder is None:
            return self._scored(dataset, data, identity, NO_STEPS, *make(dataset, NO_STEPS))
        with identity.ignore_side_effects(), open_checkpoint(self._folder, identity.to_record()) as checkpoint:
            if checkpoint.is_finished:
                checkpoint.remove_steps()
                return open_report(self._folder, data)
            report = self._scored(dataset, data, identity, checkpoint, *make(dataset, checkpoint))
            checkpoint.finish(report._record())
        return report

    def _scored(
        self,
        dataset: Dataset,
        data: Data,
        identity: RunIdentity,
        steps: Steps,
        entries: Sequence[Entry],
        refit: Refit | None,
    ) -> Report:
        labelings = [entry.fit.labeling and entry.fit.labeling.weighted(self.table.weights) for entry in entries]
        entries = [
            entry._replace(fit=entry.fit._replace(labeling=each))
            for entry, each in zip(entries, labelings, strict=True)
        ]
        scorer = Scorer([each for each in labelings if each is not None], self.indices, self._sampler, self._truth)
        scored = iter(sheets_of(dataset, scorer, steps))
        source = Source(data, {**scorer.leader}, {})
        sheets = [Sheet() if each is None else next(scored) for each in labelings]
        if "stability" in self.indices and refit is not None:
            for sheet, found in zip(sheets, stabilities(dataset, labelings, refit, self.seed, steps), strict=True):
                sheet.enter("stability", *found)
        off_grid: tuple[Candidate, ...] = ()
        if "gap" in self.indices:
            whole = Entry("one cluster", "none", {}, Fit(one_cluster(self.n_rows)))
            (last,) = sheets_of(dataset, Scorer([one_cluster(self.n_rows)], self.indices, None, self._truth), NO_STEPS)
            for sheet, (value, error) in zip([*sheets, last], gaps(dataset, labelings, self.seed, steps), strict=True):
                sheet.enter("gap", value, "noise, no spread or a failed fit")
                sheet.scores["gap_error"] = error
            off_grid = (self._candidate(source, whole, last),)
        with dataset.backend:
            on_data = tuple((remarks.on_standardizing if self._settings["standardize"] else remarks.on_scales)(dataset))
            on_data += self._preprocessing.remarks
            if "dbcv" in self.indices or any(entry.family is Family.DENSITY for entry in entries):
                on_data += tuple(remarks.on_concentration(dataset))
        candidates = tuple(self._candidate(source, *each) for each in zip(entries, sheets, strict=True))
        return Report(candidates, self._settings | {"backend": dataset.backend.name}, identity, on_data, off_grid)
