"""The CPU engine beside the last release and one read of the data, on real tensors and on hard distributions."""

import itertools
import subprocess
from collections.abc import Sequence

from common import BIN, KINDS, MODELS, RELEASE_BIN, peer_rows, real_file, table, timed

ROUNDS = 7
DTYPES = ["float32", "bfloat16", "float16", "float8_e4m3", "float8_e5m2", "int8"]
REQUESTS = [
    *("11 percentiles", "101 percentiles", "histogram", "default and histogram", "median", "moments"),
    *("default and kurtosis", "default and fingerprint"),
]
DISTRIBUTIONS = [
    *("normal", "heavy tails", "50% zeros", "95% zeros", "constant"),
    *("few values", "sorted", "periodic", "bimodal", "some NaN"),
]
PEERS = {
    "numpy-sort": "NumPy {}, one sort",
    "numpy-sort-avx2": "NumPy {}, one sort, AVX2 only",
    "numpy-percentile": "NumPy {}, `percentile`",
    "chainer": "Chainer {}, ParameterStatistics",
    "torch": "PyTorch {}, `quantile`",
}


class Engine:
    """A running bench_statistics, and its best time for each source of tensors and case."""

    def __init__(self, program: object) -> None:
        self.process = subprocess.Popen([str(program)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.instruction_set = self.answer()
        self.best: dict[tuple[str, str], float] = {}

    def answer(self) -> str:
        assert self.process.stdout
        return str(self.process.stdout.readline().strip())

    def measure(self, source: str, case: str) -> None:
        print(f"{source};{case}", file=self.process.stdin, flush=True)
        self.best[source, case] = min(float(self.answer()), self.best.get((source, case), float("inf")))


def take_turns(engines: Sequence[Engine], sources: Sequence[str], cases: Sequence[str]) -> None:
    """No engine gets the same tensors twice in a row, and a busy spell of the machine hits all alike."""
    for _, case, source, engine in itertools.product(range(ROUNDS), cases, sources, engines):
        engine.measure(source, case)


def channels(titles: list[str], files: dict[str, list[str]]) -> None:
    engine, cases = Engine(BIN / "bench_statistics"), ["channels by row", "channels by column"]
    take_turns([engine], sum(files.values(), []), ["default", *cases])

    def cell(file: str) -> str:
        return ", ".join(f"{engine.best[file, case] / engine.best[file, 'default']:.2f} ×" for case in cases)

    rows = ([dtype, *map(cell, of_dtype)] for dtype, of_dtype in files.items())
    table(["Times the default's time: by row, by column", *titles], rows)


def cpu() -> None:
    ours, release = Engine(BIN / "bench_statistics"), Engine(RELEASE_BIN / "bench_statistics")
    print(f"CPU: {ours.instruction_set}.\n")

    def against_release(source: str, case: str = "default") -> str:
        return timed(ours.best[source, case], release.best[source, case], inverse=True)

    sets = list(itertools.product(MODELS, KINDS))
    titles = [f"{MODELS[model]}, {kind}" for model, kind in sets]
    files = {dtype: [real_file(model, kind, dtype) for model, kind in sets] for dtype in DTYPES}
    floats = files["float32"]
    take_turns([ours, release], sum(files.values(), []), ["default", "read"])
    take_turns([ours, release], floats, ["AVX2 only", "two threads"])

    def cell(file: str) -> str:
        return f"{against_release(file)}, {ours.best[file, 'default'] / ours.best[file, 'read']:.1f} reads"

    rows = [[dtype, *map(cell, files[dtype])] for dtype in DTYPES]
    rows += [[f"float32, {case}", *(against_release(f, case) for f in floats)] for case in ("AVX2 only", "two threads")]
    table(["Time, and the speed against release 0.1", *titles], rows)

    # A new process, so that these ratios come from times that were taken together.
    again = Engine(BIN / "bench_statistics")
    asked = {dtype: files[dtype][:2] for dtype in ("float32", "bfloat16", "float8_e4m3")}
    take_turns([again], sum(asked.values(), []), ["default", *REQUESTS, "rows of 2", "rows of 3"])

    def against_default(case: str, dtype: str) -> str:
        # A view in rows leaves out one element after each.
        share = {"rows of 2": 2 / 3, "rows of 3": 3 / 4}.get(case, 1)
        return ", ".join(f"{again.best[f, case] / share / again.best[f, 'default']:.2f} ×" for f in asked[dtype])

    table(
        ["Times the default's time: GPT-2's weights, gradients", *asked],
        ([case, *(against_default(case, dtype) for dtype in asked)] for case in [*REQUESTS, "rows of 2", "rows of 3"]),
    )

    channels(titles, files)

    take_turns([ours, release], DISTRIBUTIONS, ["default"])
    table(
        ["Ten million float32 values", "Time, and the speed against release 0.1"],
        ([name, against_release(name)] for name in DISTRIBUTIONS),
    )

    weights = {model: ours.best[real_file(model, "weights", "float32"), "default"] for model in MODELS}
    peers = {name: title for name, title in PEERS.items() if "avx2" not in name or ours.instruction_set != "AVX2"}
    table(["float32 weights: time, and times Spotter's", *MODELS.values()], peer_rows(peers, weights))
