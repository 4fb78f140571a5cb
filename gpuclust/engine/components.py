"""Connected components, on the host."""

import numpy as np

from gpuclust.runtime.workspace import HostArray


def components(n: int, ones: HostArray, others: HostArray) -> HostArray:
    """Number the connected components of ``n`` nodes, in the order of their first nodes."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(ones)), (ones, others)), (n, n))
    return connected_components(links, directed=False)[1].astype(np.int64)
