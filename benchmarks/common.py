"""What the parts of scripts/bench share: the programs, the real tensors, the peers and the tables."""

import itertools
import json
import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

BIN = Path(os.environ.get("SPOTTER_BIN", "build/bin"))
RELEASE_BIN = Path("build/release/build/bin")
REAL = Path(os.environ.get("SPOTTER_REAL_TENSORS", "build/real"))
MODELS = {"gpt2": "GPT-2 small", "resnet50": "ResNet-50"}
KINDS = ["weights", "gradients"]


def real_file(model: str, kind: str, dtype: str) -> str:
    """One that real_tensors.py wrote."""
    return str(REAL / f"{model}-{kind}-{dtype}.safetensors")


def output(*command: object) -> str:
    return subprocess.run([str(part) for part in command], capture_output=True, text=True, check=True).stdout


def table(heading: list[str], rows: Iterable[list[str]]) -> None:
    for row in itertools.chain([heading, ["---"] * len(heading)], rows):
        print(f"| {' | '.join(row)} |", flush=True)
    print(flush=True)


def timed(ms: float, base: float, inverse: bool = False) -> str:
    digits = 0 if ms >= 100 else 1 if ms >= 10 else 2
    ratio = base / ms if inverse else ms / base
    return f"{ms:,.{digits}f} ms ({ratio:.{0 if ratio >= 20 else 2}f} ×)"


def peer_rows(peers: dict[str, str], ours: dict[str, float]) -> Iterable[list[str]]:
    for peer, title in peers.items():
        python = os.environ.get("CHAINER_PYTHON", sys.executable) if peer == "chainer" else sys.executable
        # On some processors NumPy's AVX-512 sort is the slower one by far.
        narrow = ["env", "NPY_DISABLE_CPU_FEATURES=X86_V4 AVX512_ICL AVX512_SPR"] if peer.endswith("-avx2") else []
        command = [*narrow, python, "benchmarks/peers.py", peer.removesuffix("-avx2")]
        try:
            results = {
                model: json.loads(output(*command, *(real_file(model, kind, "float32") for kind in KINDS)))
                for model in MODELS
            }
        except subprocess.CalledProcessError as error:
            yield [title.replace(" {}", ""), f"not run: {error.stderr.splitlines()[-1:]}", ""]
            continue
        yield [title.format(results["gpt2"]["version"]), *(timed(results[m]["ms"], ours[m]) for m in MODELS)]
