"""Short texts that differ whenever two values do, and are the same in every process."""

import dis
import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gpuclust.runtime.workspace import Array, is_on_gpu, slices, to_host

HASHED_AT_ONCE = 2**20
DIGITS = 24
GLOBAL_LOAD_OPCODES = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
# Class attributes that Python fills in, and that do not affect a result.
IGNORED_CLASS_ATTRIBUTES = re.compile(r"__(?!init__|call__|new__|getattr__|post_init__)\w+__|_abc_impl|set_\w+_request")


def digest_of_array(array: Array) -> str:
    """Of its shape, type and values, wherever and in whichever order they lie."""
    dtype = array.dtype.newbyteorder("<")
    state = hashlib.sha256(f"{array.shape} {dtype.str}".encode())
    for rows in slices(len(array), HASHED_AT_ONCE * len(array) // max(1, array.size)):
        state.update(np.ascontiguousarray(to_host(array[rows]), dtype).view(np.uint8).data)
    return state.hexdigest()[:DIGITS]


def _get_library_version(module_name: str | None) -> str | None:
    """Return the version of an installed or standard module, or None if it is the user's own code."""
    package_name = (module_name or "__main__").partition(".")[0]
    if package_name in sys.builtin_module_names or package_name == "gpuclust":
        return ""
    path = PurePath(getattr(sys.modules.get(module_name or ""), "__file__", None) or "")
    if package_name != "__main__" and {"site-packages", "dist-packages"} & set(path.parts):
        return str(getattr(sys.modules.get(package_name), "__dict__", {}).get("__version__", ""))
    if package_name in sys.stdlib_module_names and path.is_relative_to(sysconfig.get_path("stdlib")):
        return ""
    return None


def _iterate_code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield ``code`` and that of its nested functions."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_code_objects(constant)


class _Describer:
    """Converts a value to nested lists of plain values, which have a stable text."""

    def __init__(self, *, is_shallow: bool = False) -> None:
        self._is_shallow = is_shallow
        """Whether only the first object's state is described."""
        self._objects: list[Any] = []
        """In the order of their first visit. Holding them keeps their ids unique."""
        self._indices_by_id: dict[int, int] = {}
        self._container_ids: set[int] = set()
        """Those of the containers that lead to the current value."""

    def compute_text(self, value: Any) -> str:
        """Objects are described breadth-first, since a linked structure can be deeper than the recursion limit."""
        texts = [ascii(self.describe(value))]
        # The list grows while it is read.
        for visited in islice(self._objects, 1 if self._is_shallow else None):
            texts.append(ascii(self.describe(self._get_object_state(visited))))
        return "\n".join(texts)

    def describe(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) or is_on_gpu(value):
            return self.describe(value.tolist()) if value.dtype.hasobject or not value.ndim else digest_of_array(value)
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | bytes | int | float):
            return value
        if isinstance(value, Mapping | list | tuple | Set):
            return self._describe_container(value)
        if id(value) not in self._indices_by_id:
            self._indices_by_id[id(value)] = len(self._objects)
            self._objects.append(value)
        return {"object": 0 if self._is_shallow else self._indices_by_id[id(value)]}

    def _describe_container(self, container: Any) -> Any:
        if id(container) in self._container_ids:
            return "cycle"
        self._container_ids.add(id(container))
        if isinstance(container, Set) and self._is_shallow:
            elements = sorted(map(self.describe, container), key=ascii)
        elif isinstance(container, Set):
            # The iteration order of a set differs between processes.
            ordered = sorted(container, key=lambda element: _Describer(is_shallow=True).compute_text(element))
            elements = list(map(self.describe, ordered))
        else:
            elements = list(
                map(self.describe, list(container.items()) if isinstance(container, Mapping) else container)
            )
        self._container_ids.remove(id(container))
        return elements

    def _get_object_state(self, value: Any) -> Any:
        """Return what the behavior of ``value`` depends on."""
        if isinstance(value, CodeType):
            return [value.co_code, value.co_names, value.co_consts]
        if isinstance(value, FunctionType):
            return _get_function_state(value)
        if isinstance(value, type):
            if (version := _get_library_version(value.__module__)) is not None:
                return [value.__module__, value.__qualname__, version]
            attributes = {key: each for key, each in vars(value).items() if not IGNORED_CLASS_ATTRIBUTES.fullmatch(key)}
            return [value.__qualname__, value.__bases__, attributes]
        if isinstance(value, ModuleType):
            return [value.__name__, _get_library_version(value.__name__)]
        if isinstance(value, partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, property | cached_property):
            return value.fget if isinstance(value, property) else value.func
        if callable(wrapped_function := getattr(value, "__wrapped__", None)):
            return wrapped_function
        if hasattr(value, "get_params"):
            fitted_attributes = {key: each for key, each in getattr(value, "__dict__", {}).items() if key.endswith("_")}
            return [type(value), value.get_params(deep=False), fitted_attributes]
        is_users = _get_library_version(type(value).__module__) is None
        if is_users and hasattr(value, "__dict__"):
            return [type(value), vars(value)]
        return [type(value), _hash_pickle(value)]


def _get_function_state(function: FunctionType) -> list[Any]:
    closure = []
    for cell in function.__closure__ or ():
        # A cell is empty until the enclosing function assigns its variable.
        with suppress(ValueError):
            closure.append(cell.cell_contents)
    # The globals tell where the code is from. A decorator may have copied another function's __module__.
    if (version := _get_library_version(function.__globals__.get("__name__"))) is not None:
        return [function.__module__, function.__qualname__, version, closure]
    code_objects = list(_iterate_code_objects(function.__code__))
    names = dict.fromkeys(name for code in code_objects for name in code.co_names)
    # co_names also has attribute names, such as the k of self.k, which an unrelated global may share.
    global_names = {
        instruction.argval
        for code in code_objects
        for instruction in dis.get_instructions(code)
        if instruction.opname in GLOBAL_LOAD_OPCODES
    }
    values = [function.__globals__[name] for name in names if name in global_names and name in function.__globals__]
    # The list grows while it is read, which follows chains such as package.settings.WEIGHT.
    values += closure
    module_names = set[str]()
    for value in values:
        is_new_module = isinstance(value, ModuleType) and value.__name__ not in module_names
        if is_new_module and _get_library_version(value.__name__) is None:
            module_names.add(value.__name__)
            values += [vars(value)[name] for name in names if name in vars(value)]
    return [function.__qualname__, function.__code__, function.__defaults__, function.__kwdefaults__, values]


def _hash_pickle(value: Any) -> str:
    import joblib

    try:
        return str(joblib.hash(value))
    except Exception:
        # Locks, connections and the like refuse pickling with any exception. Their address differs in each process.
        return re.sub(r"0x[0-9a-fA-F]+", "", repr(value))


def digest(value: Any) -> str:
    """The user's functions and classes count by their code and by the globals and closures that it reads.

    Those of a library count by its version, and an estimator also by its parameters.
    """
    return hashlib.sha256(_Describer().compute_text(value).encode()).hexdigest()[:DIGITS]
