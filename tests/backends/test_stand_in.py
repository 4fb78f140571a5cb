"""The stand-in may offer only what the installed CuPy has."""

import importlib.util
import inspect
import re

import pytest
from support import cupy_stand_in
from support.targets import need


@pytest.fixture(scope="module")
def cupy():
    need("cupy", importlib.util.find_spec("cupy"), "CuPy is not installed.")
    return importlib.import_module("cupy")


def keywords_of(cupy, function):
    if isinstance(function, cupy.ufunc):
        return {"out"}
    try:
        return set(inspect.signature(function).parameters)
    except ValueError:
        # Cython puts the signature in the docstring.
        return set(re.findall(r"(\w+)=", function.__doc__.splitlines()[0]))


def test_functions(cupy):
    for name, keywords in cupy_stand_in.FUNCTIONS.items():
        assert keywords_of(cupy, getattr(cupy, name)) >= set(keywords), name


def test_methods(cupy):
    for name, keywords in cupy_stand_in.METHODS.items():
        assert keywords_of(cupy, getattr(cupy.ndarray, name)) >= set(keywords), name


def test_everything_else(cupy):
    def public(owner):
        return {name for name in vars(owner) if not name.startswith("_") or name.endswith("__")} - {
            "__weakref__",
            "__dict__",
        }

    ours = {"operator", "np", "SimpleNamespace", "emulator", "Device"}
    assert {name for name in public(cupy_stand_in) - ours if not name.isupper()} <= {*dir(cupy), "__cached__"}
    assert public(cupy_stand_in.ndarray) - {"__firstlineno__", "__static_attributes__"} <= set(dir(cupy.ndarray))
    assert public(cupy_stand_in.cuda) <= set(dir(cupy.cuda))
    assert {"id", "attributes", "mem_info", "compute_capability", "__enter__"} <= set(dir(cupy.cuda.Device))
    assert public(cupy_stand_in.cuda.runtime) <= set(dir(cupy.cuda.runtime))
    assert public(cupy_stand_in.get_default_memory_pool()) <= set(dir(cupy.cuda.MemoryPool))
    assert issubclass(cupy.cuda.memory.OutOfMemoryError, MemoryError)
    assert "stream" in keywords_of(cupy, cupy.ndarray.set)
    assert hasattr(cupy.cuda.Stream, "synchronize")
    assert all(word in cupy.RawModule.__doc__ for word in ("code", "options", "name_expressions"))
