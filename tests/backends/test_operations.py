"""Each operation of each backend against the oracle, at ragged edges of its tiles."""

import numpy as np
import pytest
from support.operations import FORMS, OPERATIONS, Case
from support.oracle import DTYPES

import gpuclust

# Around the CUDA tile of 128 columns, its stage of 16 or 32 features and its span of 128.
SHAPES = [
    ([1, 1], 1),
    ([127, 1, 128], 2),
    ([64, 64, 1], 32),
    ([1, 2, 3, 130, 1, 1, 70], 17),
    ([2, 1, 3] * 25, 16),
    ([40, 3, 30], 129),
    ([5, 60, 2], 300),
]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("metric", FORMS)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_ragged_edges(target, operation, metric, dtype):
    with target.backend() as backend:
        for sizes, d in SHAPES:
            Case(backend, sizes, d, metric, dtype).check(operation)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize(("sizes", "d"), [([1100, 3, 2, 700, 513], 3), ([7, 2] * 90 + [600], 40)])
def test_groups_of_many_tiles(target, operation, dtype, sizes, d):
    with target.backend() as backend:
        Case(backend, sizes, d, dtype=dtype).check(operation)


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("working_memory", [0.001, 0.1])
def test_small_memory(target, operation, working_memory):
    with gpuclust.config_context(working_memory=working_memory), target.backend() as backend:
        Case(backend, [1, 2, 3, 130, 1, 1, 70], 5).check(operation)


def test_ties_go_to_the_first_group_and_column(target):
    with target.backend() as backend:
        case = Case(backend, [70, 70, 70, 3], 2, "manhattan")
        case.points.values[:] = backend.asarray(case.X.round())
        case.points.values[70:210] = 1
        closest = backend.group_means(case.points, case.offsets).closest
        assert 2 not in closest[:70].tolist() + closest[210:].tolist()
        ranges = [backend.asarray(np.array([each])) for each in (0, 73, 210)]
        for greatest in (False, True):
            assert backend.extremes(case.points, *ranges, greatest)[1].tolist() == [73]
