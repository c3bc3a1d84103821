"""Arrays of any library as views that the engine reads in place, and its results as NumPy's."""

import numbers
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from spotter import _core
from spotter._messages import ArgumentError, wrong_type

CPU = -1
_DLPACK_CUDA_DEVICES = (2, 13)  # Device memory and managed memory.
_DLPACK_DEFAULT_STREAM = 1

# The engine's name for each dtype that it reads, by NumPy's, ml_dtypes' and PyTorch's.
DTYPES = {name: name for name in ("float64", "float32", "float16", "bfloat16", "float8_e5m2")}
DTYPES |= {f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
DTYPES |= {"float8_e4m3fn": "float8_e4m3", "bool": "uint8"}


def view(array: Any, name: str) -> _core.View:
    """`name` is for errors."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        from spotter.torch._tensors import view_of_tensor

        return view_of_tensor(array, name)
    if isinstance(array, np.ndarray | np.generic):
        return _view_of_numpy(array, name)
    if not hasattr(array, "__dlpack__"):
        raise wrong_type(name, array, "a NumPy array, a PyTorch tensor or an object with __dlpack__")
    # Given the stream that we read on, the producer makes it wait for the array's contents.
    on_gpu = array.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES
    stream = {"stream": _DLPACK_DEFAULT_STREAM} if on_gpu else {}
    try:
        capsule = array.__dlpack__(max_version=(1, 1), **stream)
    except TypeError:  # The protocol's way to ask a producer of DLPack 0.
        capsule = array.__dlpack__(**stream)
    return _core.View.of_capsule(capsule)


def _view_of_numpy(given: Any, name: str) -> _core.View:
    if isinstance(given, np.ma.MaskedArray):
        raise ArgumentError(f"{name} is a masked array. Pass its compressed(), or its data to ignore the mask.")
    array = np.asarray(given)
    if array.dtype.name not in DTYPES:
        raise ArgumentError(f"{name} has the dtype {array.dtype}. Pass one of {', '.join(DTYPES)}.")
    if not (array.dtype.isnative and array.flags.aligned) or any(s < 0 or s % array.itemsize for s in array.strides):
        array = np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
    strides = [stride // array.itemsize for stride in array.strides]
    return _core.View.at(array.ctypes.data, DTYPES[array.dtype.name], array.shape, strides, CPU, 0, array)


def to_numpy(value: _core.Value) -> Any:
    """An array, or a number of Python's own. Waits for the value."""
    array = np.frombuffer(value.float64()).astype(np.int64 if value.is_whole() else np.float64).reshape(value.shape())
    return array if array.ndim > 0 else array.item()


def to_report(key: str, value: Any) -> tuple[Any, list[str] | None]:
    """What `_core` takes for a reported value, and its labels if it is a table."""
    if not isinstance(key, str):
        raise wrong_type("A key", key, "a str")
    if not isinstance(value, Mapping):
        return _number_or_view(value, repr(key)), None
    if not all(isinstance(label, str) for label in value):
        raise TypeError(f"{key!r} is a mapping with keys that are not str. Pass names and numbers.")
    return [_number_or_view(cell, f"{key!r}[{label!r}]") for label, cell in value.items()], list(value)


def _number_or_view(value: Any, name: str) -> float | _core.View:
    if isinstance(value, numbers.Real):
        return float(value)
    if not hasattr(value, "__dlpack__") and not isinstance(value, np.generic):
        raise wrong_type(name, value, "a number, a tensor, an array, or a mapping from names to numbers")
    return view(value, name)
