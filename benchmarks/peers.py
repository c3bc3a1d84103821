"""peers.py PEER FILE OTHER: prints, as JSON, another library's version and its best time for the default statistics.

The files hold float32 tensors. FILE is timed, and OTHER is measured in between, so that no call repeats the one before.
"""

import json
import sys
import time
from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

PERCENTILES = [0.13, 2.28, 15.87, 50, 84.13, 97.72, 99.87]
Work = Callable[[], object]


def moments(x: Any) -> object:
    """What the peers add to their percentiles. It is less than Spotter computes, and summed in float32."""
    return x.mean(), x.std(), (x != 0).sum()


def chainer_extension(chainer: Any, arrays: list[Any]) -> Work:
    link = chainer.Link()
    with link.init_scope():
        for index, array in enumerate(arrays):
            setattr(link, f"p{index}", chainer.Parameter(array))
    extension = chainer.training.extensions.ParameterStatistics(link, report_grads=False, trigger=lambda _: False)
    return lambda: extension(SimpleNamespace())


def percentile(library: Any, arrays: list[Any]) -> Work:
    tensors = [library.asarray(array) for array in arrays]
    return lambda: [(library.percentile(x, PERCENTILES), x.min(), x.max(), moments(x)) for x in tensors]


def one_sort(numpy: Any, arrays: list[Any]) -> Work:
    def ordered(x: Any) -> Any:
        return numpy.sort(x)[[0, -1, *(int((x.size - 1) * q / 100) for q in PERCENTILES)]]

    return lambda: [(ordered(x), moments(x)) for x in arrays]


def quantile(torch: Any, arrays: list[Any], device: str) -> Work:
    torch.set_num_threads(1)
    tensors = [torch.from_numpy(array).to(device) for array in arrays]
    fractions = torch.tensor(PERCENTILES, device=device) / 100

    def ordered(x: Any) -> Any:
        # torch.quantile refuses larger tensors.
        if x.numel() <= 2**24:
            return torch.quantile(x, fractions)
        return x.sort().values[(fractions * (x.numel() - 1)).long()]

    return lambda: [(ordered(x), x.aminmax(), moments(x)) for x in tensors]


PEERS: dict[str, tuple[str, Callable[[Any, list[Any]], Work]]] = {
    "chainer": ("chainer", chainer_extension),
    "numpy-percentile": ("numpy", percentile),
    "numpy-sort": ("numpy", one_sort),
    "torch": ("torch", lambda torch, arrays: quantile(torch, arrays, "cpu")),
    "cupy": ("cupy", percentile),
    "torch-cuda": ("torch", lambda torch, arrays: quantile(torch, arrays, "cuda")),
}


def load(path: str) -> list[Any]:
    """Without the safetensors package, which Chainer's environment and a GPU machine may lack."""
    with open(path, "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        values = np.fromfile(file, np.float32)
    return [values[begin // 4 : end // 4] for begin, end in (entry["data_offsets"] for entry in header.values())]


def main(peer: str, path: str, other: str) -> None:
    name, prepare = PEERS[peer]
    library = import_module(name)

    def seconds(work: Work) -> float:
        start = time.perf_counter()
        work()
        if peer == "cupy":
            library.cuda.Device().synchronize()
        if peer == "torch-cuda":
            library.cuda.synchronize()
        return time.perf_counter() - start

    timed, between = prepare(library, load(path)), prepare(library, load(other))
    times = [seconds(timed)]
    while len(times) < 10 and sum(times) < 3:
        seconds(between)
        times.append(seconds(timed))
    print(json.dumps({"version": library.__version__, "ms": 1e3 * min(times)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
