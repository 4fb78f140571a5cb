"""Timing gpuclust beside its peers, cell by cell, and holding the ratios against targets."""

import math
from collections.abc import Callable, Iterable
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

from bench.timing import best_time
from gpuclust.runtime.workspace import to_host

Row = dict[str, Any]
Call = Callable[[], Any]
Cell = tuple[Row, Call, dict[str, Call]]
"""What is timed, our call, and each peer's."""

# Peers lose some accuracy in float32. A larger gap than this means that the two sides did different jobs.
AGREEMENT = 1e-3


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _mean(result: Any) -> float:
    return float(np.mean(to_host(result), dtype=np.float64))


def shown(row: Row) -> Row:
    print(*(f"{key}={value}" for key, value in row.items()), flush=True)
    return row


def race(cell: Row, ours: Call, peers: dict[str, Call], patience: float) -> list[Row]:
    """Time one cell. Print and return a row for each peer, after checking that it gave our result.

    A cell may set its own ``agreement``, or None for no check. With ``peer_share``, peers do that share of a loop, and
    their time is scaled. ``peer_setup`` is the seconds that they took before that loop. With ``rounds``, all sides
    are interleaved that many times, and the minimum time of each counts.
    """
    seconds, min_peer_seconds, rows = math.inf, dict.fromkeys(peers, math.inf), []
    allowed, round_count = cell.get("agreement", AGREEMENT), cell.get("rounds", 1)
    for _ in range(round_count):
        round_seconds, result = best_time(ours, patience / round_count)
        seconds, expected = min(seconds, round_seconds), _mean(result)
        del result
        for name, call in peers.items():
            round_seconds, result = best_time(call, patience / round_count)
            min_peer_seconds[name] = min(min_peer_seconds[name], round_seconds)
            if allowed is not None and not abs(_mean(result) - expected) <= allowed * max(1.0, abs(expected)):
                raise AssertionError(f"{cell}: {name} gives {_mean(result)}, but gpuclust gives {expected}.")
    for name, peer_seconds in min_peer_seconds.items():
        peer_seconds = peer_seconds / cell.get("peer_share", 1) + cell.get("peer_setup", 0)
        times = {"seconds": seconds, "peer_seconds": peer_seconds, "ratio": peer_seconds / seconds}
        rows.append(cell | {"peer": name} | {key: _rounded(value) for key, value in times.items()})
    return [shown(row) for row in rows or [cell | {"seconds": _rounded(seconds)}]]


class Target(NamedTuple):
    name: str
    covers: Callable[[Row], bool]
    ratio: float
    summary: Callable[[list[float]], float] = min
    """What must reach ``ratio``: by default, every cell."""


def cells_of(job: str, **wanted: Any) -> Callable[[Row], bool]:
    return lambda row: row.items() >= (wanted | {"job": job}).items()


def summarise(rows: list[Row], targets: Iterable[Target]) -> list[Row]:
    """Print and return a line for each target that covers any of ``rows``."""
    lines = []
    for target in targets:
        if ratios := [row["ratio"] for row in rows if target.covers(row)]:
            line = {
                "name": target.name,
                "cells": len(ratios),
                "geometric_mean": _rounded(geometric_mean(ratios)),
                "worst": min(ratios),
                "target": f"{target.ratio}x, {'every cell' if target.summary is min else 'geometric mean'}",
                "met": target.summary(ratios) >= target.ratio,
            }
            print("{name:52} mean {geometric_mean:7}x  worst {worst:7}x  target {target}; met: {met}".format(**line))
            lines.append(line)
    return lines
