"""The parts of a report as they are saved. Every key here belongs to the stored format."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust.clusterers.method import Family, Fit
from gpuclust.indices.silhouette_result import Silhouette
from gpuclust.inputs.labels import Labeling
from gpuclust.runtime.workspace import HostArray
from gpuclust.selection.candidate import Candidate
from gpuclust.selection.source import DataChangedError, Projection, Source

type Record = dict[str, Any]
SILHOUETTE_KEYS = ("score", "score_clustered", "coverage", "backend", "interval", "values", "a", "b")
CANDIDATE_KEYS = ("name", "method", "params", "scores")


def from_fit(fit: Fit) -> Record:
    labels = None
    if fit.labeling is not None:
        plain = fit.labeling.original or fit.labeling
        labels = {"names": plain.names, "codes": plain.codes, "n_clusters": plain.n_clusters}
        labels["weights"] = fit.labeling.weights
    return {"labels": labels, "note": fit.note, "facts": fit.facts, "structure": fit.structure}


def to_fit(record: Record) -> Fit:
    labeling = None
    if labels := record["labels"]:
        sizes = np.bincount(labels["codes"])[: labels["n_clusters"]]
        labeling = Labeling(labels["names"], labels["codes"], sizes).weighted(labels["weights"])
    return Fit(labeling, record["note"], record["facts"], record["structure"])


def from_candidate(candidate: Candidate) -> Record:
    fit = Fit(candidate.labeling, candidate.note, candidate.facts, candidate.structure)
    own = {key: getattr(candidate, key) for key in CANDIDATE_KEYS}
    return own | {"family": candidate.family.name.lower()} | from_fit(fit)


def to_candidate(record: Record, source: Source) -> Candidate:
    own = {key: record[key] for key in CANDIDATE_KEYS}
    return Candidate(**own, **to_fit(record)._asdict(), family=Family[record["family"].upper()], _source=source)


def from_best(candidates: Sequence[Candidate], best: Candidate) -> Record:
    """Return what explains the recommended labeling without X, as far as X still allows computing it."""
    record: Record = {"place": candidates.index(best), "projection": None, "silhouette": None}
    try:
        record["silhouette"] = _from_silhouette(best.silhouette()) if best.has_silhouette else None
        record["projection"] = best._projection()._asdict()
    except DataChangedError as error:
        missing = "projection" if record["silhouette"] else "projection and per-row silhouettes"
        warnings.warn(f"{error} It is saved with all labels and scores, but without the {missing}.", stacklevel=4)
    return record


def _from_silhouette(silhouette: Silhouette) -> Record:
    labeling, index = silhouette._labeling, silhouette._index
    return {key: getattr(silhouette, key) for key in SILHOUETTE_KEYS} | {
        "neighbor": silhouette._neighbor.astype(np.min_scalar_type(labeling.n_clusters)),
        "rows": silhouette.rows if len(silhouette.rows) < len(labeling.codes) else None,
        "index": None if index is None else index.to_numpy(),
        "index_names": None if index is None else list(index.names),
    }


def restore_best(record: Record, candidates: Sequence[Candidate], source: Source) -> None:
    import pandas

    labeling = candidates[record["place"]].labeling
    assert labeling is not None
    if record["projection"]:
        source.projections[labeling] = Projection(**record["projection"])
    if saved := record["silhouette"]:
        index: HostArray | None = saved["index"]
        source.silhouettes[labeling] = Silhouette(
            **{key: saved[key] for key in SILHOUETTE_KEYS},
            rows=np.arange(len(labeling.codes)) if saved["rows"] is None else saved["rows"],
            _neighbor=saved["neighbor"].astype(np.int64),
            _labeling=labeling,
            _index=None
            if index is None
            else pandas.Index(index.tolist() if index.dtype == object else index).set_names(saved["index_names"]),
        )
