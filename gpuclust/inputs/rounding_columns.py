"""Detection of columns that are constant but for rounding errors, which standardization would magnify."""

from collections.abc import Callable, Iterator

import numpy as np

from gpuclust.runtime.workspace import HostArray

# Values that agree to this fraction differ only by rounding. float32 has few digits to spare.
FLOAT32_TOLERANCE, FLOAT64_TOLERANCE = 6 * 2.0**-23, 2.0**-44
# The residue of a subtraction such as 1 - sum is under this, and has at most this many significant bits.
MAX_RESIDUE, MAX_RESIDUE_BITS = 2.0**-13, 8


def _is_float32_value(value: float) -> bool:
    """Whether ``value`` is a float32, or the text that is written for one."""
    rounded = np.float32(value)
    return value in (float(rounded), float(str(rounded)))


def _has_float32_errors(blocks: Iterator[HostArray]) -> bool:
    """Whether a float64 column holds only float32 values, of which two are adjacent, as rounding errors make them.

    Every number of up to 7 digits is the text of some float32, so that alone does not show a rounding error.
    """
    values = np.empty(0)
    for block in blocks:
        values = np.union1d(values, block[np.isfinite(block)])
        if not all(map(_is_float32_value, values.tolist())):
            return False
    rounded = values.astype(np.float32)
    return bool((np.nextafter(rounded[:-1], np.float32(np.inf)) == rounded[1:]).any())


def _is_residue(blocks: Iterator[HostArray]) -> HostArray:
    """For each column, whether most of its nonzero values have few significant bits. Measured values have many."""
    votes: HostArray = np.zeros(1)
    for block in blocks:
        mantissas = np.frexp(block)[0] * 2**MAX_RESIDUE_BITS
        # The margin allows for values that were written as text.
        is_short = np.abs(mantissas - mantissas.round()) < 1e-4
        votes = votes + np.where(is_short, 1, -1).sum(axis=0, where=np.abs(block) > 0)
    return votes > 0


def find_rounding_columns(
    minima: HostArray, maxima: HostArray, read_columns: Callable[[HostArray], Iterator[HostArray]], *, is_float32: bool
) -> HostArray:
    """Return a mask of the columns. ``read_columns`` yields the values of the given columns in blocks of rows."""
    ranges, magnitudes = maxima - minima, np.maximum(-minima, maxima)
    # Differences between integers are never rounding errors.
    is_candidate = (ranges > 0) & (ranges < 1) & (FLOAT64_TOLERANCE * magnitudes < 1)
    is_rounding = is_candidate & (ranges <= FLOAT64_TOLERANCE * magnitudes)
    float32_errors = FLOAT32_TOLERANCE * magnitudes
    for column in np.flatnonzero(is_candidate & ~is_rounding & (ranges <= float32_errors) & (magnitudes < 2**21)):
        is_rounding[column] = is_float32 or _has_float32_errors(read_columns(np.array([column])))
    # The error of a sum is in proportion to its terms, which are among the other columns.
    max_residue = min(MAX_RESIDUE, FLOAT32_TOLERANCE * magnitudes.sum())
    if len(columns := np.flatnonzero(is_candidate & (magnitudes <= max_residue))):
        is_rounding[columns] |= _is_residue(read_columns(columns))
    return is_rounding
