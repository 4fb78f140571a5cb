"""The methods that a sweep was asked for."""

from typing import Any

from gpuclust.clusterers.dbscan import DBSCAN
from gpuclust.clusterers.estimator import Estimator
from gpuclust.clusterers.hdbscan import HDBSCAN
from gpuclust.clusterers.kmeans import KMeans
from gpuclust.clusterers.linkage import LINKAGES
from gpuclust.clusterers.method import Method
from gpuclust.clusterers.tree import Tree


def read_methods(given: Any, noise: Any) -> list[Method]:
    built_in = {each.name: each for each in (KMeans(), *map(Tree, LINKAGES), DBSCAN(noise), HDBSCAN(noise))}
    methods: dict[str, Method] = {}
    for each in given if isinstance(given, list | tuple) and given else [given]:
        if isinstance(each, str) and each in built_in:
            methods[each] = built_in[each]
        elif hasattr(each, "fit_predict") and not isinstance(each, type):
            name = type(each).__name__
            name = f"{name} #{len(methods) + 1}" if name in methods else name
            methods[name] = Estimator(each, name, noise)
        else:
            raise ValueError(
                f"method must be {', '.join(map(repr, built_in))}, an estimator instance with fit_predict and "
                f"set_params, or a list of those; got {each!r}."
            )
    return list(methods.values())
