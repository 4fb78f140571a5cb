"""Time the NumPy backend beside scikit-learn and whichever other peers are installed."""

import argparse
from pathlib import Path

import gpuclust
from bench import cluster, commands, growth, inputs, many_labelings, one_labeling, trees_and_density
from bench.table import race, shown, summarise
from bench.timing import RECORDS, describe_machine, write_record
from gpuclust.backends.cpu.threads import default_threads

PACKAGES = ["numpy", "scipy", "scikit-learn", "fastcluster", "hdbscan", "scib-metrics", "jax", "genieclust", "pykeops"]
SUBJECTS = (one_labeling, many_labelings, trees_and_density, inputs, commands, cluster, growth)
RACES = {job.__name__: job for subject in SUBJECTS for job in subject.RACES}
PEAKS = {job.__name__: job for subject in SUBJECTS for job in subject.PEAKS}
TARGETS = [target for subject in SUBJECTS for target in subject.TARGETS]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.cpu", description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=[*RACES, *PEAKS], default=[*RACES, *PEAKS])
    parser.add_argument("--rows", type=int, default=30_000, help="the size that all others are in proportion to")
    parser.add_argument("--patience", type=float, default=2.0, help="seconds for which a call is repeated")
    parser.add_argument("--out", type=Path, default=RECORDS, help="the folder that gets a record for each job")
    options = parser.parse_args(arguments)

    for job in options.jobs:
        with gpuclust.config_context(backend="numpy", progress=False):
            if job in PEAKS:
                rows = [shown({"job": job} | row) for row in PEAKS[job](options.rows)]
            else:
                cells = RACES[job](options.rows)
                rows = [row for cell, *calls in cells for row in race({"job": job} | cell, *calls, options.patience)]
        if rows:
            figures = {"cores": default_threads(), "summary": summarise(rows, TARGETS), "cells": rows}
            write_record(options.out / f"cpu-{job}.json", describe_machine(PACKAGES) | figures)


if __name__ == "__main__":
    main()
