"""Stands in for CuPy, so that the CUDA backend's real host code runs on the emulator.

It is stricter than CuPy: its arrays never mix with NumPy's, and it has only what is listed here, with the keywords
listed. A test holds these lists against the installed CuPy.
"""

import operator
from time import perf_counter as _perf_counter
from types import SimpleNamespace

import numpy as np
from support import emulator

FUNCTIONS = {
    **dict.fromkeys(["abs", "add", "fmax", "hypot", "isfinite", "maximum", "rint", "sqrt", "square"], ()),
    **dict.fromkeys(["arange", "ascontiguousarray", "count_nonzero", "flatnonzero", "full", "nonzero"], ()),
    **dict.fromkeys(["bincount", "log", "logaddexp", "ones", "partition", "stack", "where", "zeros"], ()),
    "argsort": ("kind",),
    "concatenate": ("axis",),
    "copyto": ("where",),
    "minimum": ("out",),
    "searchsorted": ("side",),
    "sort": ("axis",),
    "subtract": ("out",),
}
METHODS = {
    **dict.fromkeys(["all", "copy", "cumsum", "reshape", "swapaxes", "view"], ()),
    **dict.fromkeys(["any", "argmax", "argmin", "max", "min", "sum", "take"], ("axis",)),
    "astype": ("copy", "order"),
}
ATTRIBUTES = ["T", "dtype", "flags", "itemsize", "ndim", "shape", "size"]
# The size of these results is known only on the device, so the host waits for it.
WAITING = {"bincount", "flatnonzero", "nonzero"}

__version__ = "14.3.0"
inf, int64 = np.inf, np.int64


# By the id of the NumPy array that owns the memory, so that a view is on the device of its base.
_owner_devices = {}


class _OutOfMemoryError(MemoryError):
    pass


def _unwrap(value):
    if isinstance(value, ndarray):
        return value._array
    if isinstance(value, np.ndarray):
        raise TypeError("A NumPy array was mixed with device arrays.")
    return type(value)(map(_unwrap, value)) if type(value) in (list, tuple) else value


def _wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return ndarray(np.asarray(value))
    return tuple(map(_wrap, value)) if isinstance(value, tuple) else value


def _flush_subnormals(value):
    """CuPy compiles with -ftz=true, so its float32 arithmetic, comparisons and casts read subnormal values as 0."""
    is_float32 = isinstance(value, np.ndarray) and value.dtype == np.float32
    if is_float32 and (is_subnormal := (value != 0) & (np.abs(value) < np.finfo(np.float32).tiny)).any():
        return value * ~is_subnormal
    return value


def _offered(function, keywords=(), waits=False):
    name = function.__name__
    is_arithmetic = isinstance(function, np.ufunc) or name.startswith("__") or name in ("max", "min", "sum")

    def call(*arguments, **options):
        if unknown := set(options) - set(keywords):
            raise TypeError(f"{function} is not known to take {unknown} in CuPy.")
        emulator.state.counts.update(waits=waits, operations=1)
        with np.errstate(all="ignore"):
            arguments = _unwrap(arguments)
            if is_arithmetic or (name == "astype" and arguments[1] != np.float32):
                # The first argument of an in-place operator must stay the same array.
                start = int(name.startswith("__i"))
                arguments = (*arguments[:start], *map(_flush_subnormals, arguments[start:]))
            return _wrap(function(*arguments, **{key: _unwrap(value) for key, value in options.items()}))

    return call


class Device:
    # Few multiprocessors keep grids small. The clock rate gives them the total throughput of an H100.
    attributes = {"MultiProcessorCount": 2, "ClockRate": 66 * 1_980_000, "SingleToDoublePrecisionPerfRatio": 2}  # noqa: RUF012
    compute_capability = "90"
    mem_info = property(lambda self: (emulator.state.free_memory, 2**32))

    def __init__(self, device=None):
        self.id = emulator.state.device_stack[-1] if device is None else device

    def __enter__(self):
        emulator.state.device_stack.append(self.id)
        return self

    def __exit__(self, *_):
        emulator.state.device_stack.pop()


class ndarray:
    __array_ufunc__ = None
    __hash__ = None
    device = property(lambda self: self._device)

    def __init__(self, array):
        if array.flags.owndata and array.nbytes > emulator.state.largest_array:
            raise emulator.state.allocation_error or _OutOfMemoryError(
                f"Out of memory allocating {array.nbytes} bytes."
            )
        self._array = array
        if array.flags.owndata:
            _owner_devices[id(array)] = Device()
            emulator.state.pool_free_bytes[Device().id] += array.nbytes
        self._device = _owner_devices.get(id(array if array.flags.owndata else array.base), Device())

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __len__(self):
        return len(self._array)

    def _key(self, key):
        key = _unwrap(key)
        parts = key if isinstance(key, tuple) else (key,)
        emulator.state.counts["waits"] += sum(isinstance(part, np.ndarray) and part.dtype == bool for part in parts)
        return key

    def __getitem__(self, key):
        return _wrap(self._array[self._key(key)])

    def __setitem__(self, key, value):
        value = _unwrap(value)
        self._array[self._key(key)] = value if self.dtype == np.float32 else _flush_subnormals(value)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._array.ctypes.data)

    def get(self):
        emulator.state.counts.update(waits=1, bytes_to_host=self._array.nbytes)
        return self._array.copy()

    def set(self, array, stream):
        assert (array.shape, array.dtype, array.flags.c_contiguous) == (self.shape, self.dtype, True)
        emulator.state.counts.update(bytes_to_device=array.nbytes)
        self._array[...] = array

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.get())

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())


for _name, _keywords in FUNCTIONS.items():
    globals()[_name] = _offered(getattr(np, _name), _keywords, _name in WAITING)
for _name, _keywords in METHODS.items():
    setattr(ndarray, _name, _offered(getattr(np.ndarray, _name), _keywords))
for _name in ATTRIBUTES:
    _get = operator.attrgetter(f"_array.{_name}")
    setattr(ndarray, _name, property(lambda self, get=_get: _wrap(get(self))))
for _name in ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]:
    for _kind in ("", "r", "i"):
        setattr(ndarray, f"__{_kind}{_name}__", _offered(getattr(np.ndarray, f"__{_kind}{_name}__")))
for _name in ["lt", "le", "gt", "ge", "eq", "ne", "and", "or", "neg", "invert", "matmul"]:
    setattr(ndarray, f"__{_name}__", _offered(getattr(np.ndarray, f"__{_name}__")))


def _minimum_at(array, places, values):
    """CuPy has no such atomic for int64, and rounds float64 to float32."""
    assert array.dtype in (np.int32, np.uint32, np.uint64, np.float32)
    np.minimum.at(array, places, values)


def _weighted_bincount(values, weights):
    """Without weights, CuPy's takes memory in proportion to the bins times the card's blocks."""
    emulator.state.counts.update(waits=1)
    return np.bincount(values, weights)


globals()["minimum"].at, bincount = _offered(_minimum_at), _offered(_weighted_bincount, waits=True)


def asarray(array):
    if isinstance(array, ndarray):
        return array
    assert array.dtype.isnative
    assert array.dtype.char in "?bhilqBHILQefd"
    emulator.state.counts.update(bytes_to_device=array.nbytes, pinned_bytes=array.nbytes)
    return ndarray(np.array(array))


def from_dlpack(array):
    emulator.state.counts.update(exchanges=1)
    return ndarray(np.from_dlpack(array))


def empty(shape, dtype=float):
    """Poisoned, so that an entry which no kernel wrote cannot pass for a result."""
    array = np.empty(_unwrap(shape), dtype)
    array.reshape(-1).view(np.uint8)[:] = 0xFF
    return ndarray(array)


class RawModule:
    def __init__(self, *, code, options, name_expressions):
        self._code, self._names = code, name_expressions

    def get_function(self, name):
        assert name in self._names
        return lambda grid, block, arguments: emulator.run(self._code, name, grid, block, _unwrap(arguments))


def get_default_memory_pool():
    state = emulator.state
    return SimpleNamespace(
        free_bytes=lambda: state.pool_free_bytes[Device().id] if state.caches_blocks else 0,
        free_all_blocks=lambda: state.pool_free_bytes.pop(Device().id, None),
        get_limit=lambda: state.pool_limit,
        used_bytes=lambda: 0,
    )


class _Event:
    def record(self):
        self.time = _perf_counter()


cuda = SimpleNamespace(
    Device=Device,
    Event=_Event,
    get_elapsed_time=lambda start, stop: 1e3 * (stop.time - start.time),
    compiler=SimpleNamespace(CompileException=type("CompileException", (Exception,), {})),
    memory=SimpleNamespace(OutOfMemoryError=_OutOfMemoryError),
    runtime=SimpleNamespace(getDeviceProperties=lambda device: {"name": b"Emulator on the CPU"}),
    get_current_stream=lambda: SimpleNamespace(synchronize=lambda: emulator.state.counts.update(waits=1)),
)
