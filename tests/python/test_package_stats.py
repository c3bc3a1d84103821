"""spotter.stats against NumPy, and what `import spotter` needs."""

import ctypes
import subprocess
import sys
import threading

import ml_dtypes
import numpy as np
import pytest
import torch
from helpers import BIN

import spotter

RANDOM = np.random.default_rng(0)


def assert_like_numpy(result, values, percentiles=(0.13, 2.28, 15.87, 50, 84.13, 97.72, 99.87)):
    values = np.asarray(values).astype(np.float64).ravel()
    finite = values[np.isfinite(values)]
    assert (result["size"], result["nans"]) == (values.size, np.isnan(values).sum())
    assert (result["min"], result["max"], result["zeros"]) == (finite.min(), finite.max(), (values == 0).sum())
    np.testing.assert_allclose([result["mean"], result["std"]], [finite.mean(), finite.std()], 1e-6, 1e-7)
    np.testing.assert_allclose(result["percentiles"], np.percentile(finite, percentiles), 1e-12)


@pytest.mark.parametrize(
    "dtype",
    [np.float64, np.float32, np.float16, ">f4", np.int8, np.uint16, np.int64, bool]
    + [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2],
)
def test_numpy_arrays_of_each_dtype_and_layout(dtype):
    array = np.abs(RANDOM.normal(0, 9, (37, 101))).astype(dtype)
    for view in (array, array.T, array[::-2, 3::5], np.broadcast_to(array[0], (3, 101)), array[4, 5]):
        assert_like_numpy(spotter.stats(view), view)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e4m3fn, torch.int32, torch.bool])
def test_pytorch_tensors(dtype):
    tensor = torch.from_numpy(RANDOM.normal(0, 9, (8, 5, 6, 7))).to(dtype)
    for view in (tensor, tensor.permute(0, 2, 3, 1), tensor[1:, :, ::2], tensor[0, 0, 0].expand(4, 7)):
        assert_like_numpy(spotter.stats(view), view.double())


def test_tensors_whose_memory_is_not_their_values():
    dense = torch.randn(20, 30).relu()
    negated = torch.complex(dense, dense).conj().imag
    assert negated.is_neg()
    assert_like_numpy(spotter.stats(dense.to_sparse()), dense)
    assert_like_numpy(spotter.stats(negated), -dense)
    assert_like_numpy(spotter.stats(torch.nn.Parameter(dense) * 2), dense * 2)


def test_a_mapping_with_non_finite_and_empty_members():
    state = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.BatchNorm2d(8)).state_dict()
    state["0.weight"][0, 0, 0] = torch.tensor([np.nan, np.inf, -np.inf])
    results = spotter.stats({**state, "empty": np.zeros((0, 3))}, percentiles=[1, 50, 99])
    assert list(results) == [*state, "empty"]
    for name, tensor in state.items():
        assert_like_numpy(results[name], tensor, [1, 50, 99])
    assert results["empty"]["size"] == 0 and np.isnan(results["empty"]["mean"])
    assert spotter.stats({}) == {}


def test_chosen_statistics():
    values = RANDOM.standard_t(5, 10001)
    result = spotter.stats(values, statistics=["percentiles", "histogram"], interpolation="lower", bins=7)
    assert list(result) == ["percentiles", "histogram"]
    assert result["histogram"].tolist() == np.histogram(values, 7)[0].tolist()
    assert result["percentiles"][1] == np.percentile(values, 2.28, method="lower")


class Foreign:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_any_object_with_dlpack_is_read_and_released():
    array = RANDOM.normal(size=(50, 3)).astype(np.float32)
    references = sys.getrefcount(array)
    assert_like_numpy(spotter.stats(Foreign(array)), array)
    assert sys.getrefcount(array) == references


class Described(ctypes.Structure):
    """A DLManagedTensor."""

    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code_and_bits", ctypes.c_uint8 * 2),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("rest", ctypes.c_uint64 * 3),
    ]


class OnGpu:
    """A copy of a two-dimensional array in a GPU's memory, as a library of DLPack 0 would hand it over."""

    def __init__(self, array):
        runtime = ctypes.CDLL(BIN.parent / "lib" / "libspotter_cuda.so")  # It links CUDA's.
        address, size, host_to_device = ctypes.c_void_p(), ctypes.c_size_t(array.nbytes), 1
        assert runtime.cudaMalloc(ctypes.byref(address), size) == 0
        assert runtime.cudaMemcpy(address, ctypes.c_void_p(array.ctypes.data), size, host_to_device) == 0
        self.extents = (ctypes.c_int64 * 2)(*array.shape)
        self.steps = (ctypes.c_int64 * 2)(*(stride // array.itemsize for stride in array.strides))
        kind = (4 if array.dtype == ml_dtypes.bfloat16 else 2, 8 * array.itemsize)
        self.described = Described(address, (2, 0), 2, kind, 1, self.extents, self.steps)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        new = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCapsule_New", ctypes.pythonapi))
        return new(ctypes.addressof(self.described), b"dltensor", None)


@pytest.mark.cuda
def test_gpu_memory_handed_over_by_dlpack():
    arrays = {"float32": RANDOM.normal(size=(300, 201)).astype(np.float32)}
    arrays["float32"][3, 4] = np.nan
    arrays |= {"transposed": arrays["float32"].T, "bfloat16": arrays["float32"].astype(ml_dtypes.bfloat16)}
    results = spotter.stats({name: OnGpu(array) for name, array in arrays.items()} | {"host": arrays["float32"]})
    for name, array in (arrays | {"host": arrays["float32"]}).items():
        assert_like_numpy(results[name], array)


def test_threads_measure_at_once():
    arrays, results = [RANDOM.normal(size=300_000) for _ in range(4)], {}
    threads = [threading.Thread(target=lambda i=i: results.update({i: spotter.stats(arrays[i])})) for i in range(4)]
    for thread in threads:
        thread.start()
    for index, thread in enumerate(threads):
        thread.join()
        assert_like_numpy(results[index], arrays[index])


@pytest.mark.parametrize(
    ("given", "options", "error", "words"),
    [
        ([1.0, 2.0], {}, TypeError, "Pass a NumPy array"),
        ({"a": None}, {}, TypeError, "'a'"),
        (np.zeros(3, complex), {}, ValueError, "complex128"),
        (np.ma.array([1.0]), {}, ValueError, "masked"),
        (torch.zeros(3, device="meta"), {}, ValueError, "no values"),
        (np.zeros(3), {"statistics": "mean"}, TypeError, "a list of names"),
        (np.zeros(3), {"statistics": ["average"]}, ValueError, "mean"),
        (np.zeros(3), {"percentiles": [101]}, ValueError, "101"),
        (np.zeros(3), {"percentiles": 50}, TypeError, "a list of numbers"),
        (np.zeros(3), {"interpolation": "cubic"}, ValueError, "midpoint"),
    ],
)
def test_a_wrong_argument_is_named(given, options, error, words):
    with pytest.raises(error, match=words):
        spotter.stats(given, **options)


def test_the_package_works_without_pytorch():
    code = (
        "import sys; sys.modules['torch'] = None; import numpy, spotter; print(spotter.stats(numpy.arange(5))['max'])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "4.0\n"


def test_the_tool_runs_as_a_module():
    version = subprocess.check_output([sys.executable, "-m", "spotter", "--version"], text=True)
    assert spotter.__version__ in version
