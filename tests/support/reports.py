"""Comparing two reports."""

import numpy as np
from pandas.testing import assert_frame_equal


def assert_same(one, other):
    """To the bit."""
    assert_frame_equal(one.table, other.table, check_exact=True)
    assert (one.settings, one.choices, one.remarks, repr(one)) == (
        other.settings,
        other.choices,
        other.remarks,
        repr(other),
    )
    for ours, theirs in zip(one, other, strict=True):
        np.testing.assert_array_equal(ours.labels, theirs.labels, strict=True)
        np.testing.assert_array_equal(ours.structure, theirs.structure)
    if one.best().has_silhouette:
        assert_frame_equal(one.best().silhouette().to_frame(), other.best().silhouette().to_frame(), check_exact=True)
