"""check_weights.py FILE.safetensors...: compares `spotter stats` with NumPy on real models' tensors of any type."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from safetensors.torch import load_file

SPOTTER = Path(os.environ.get("SPOTTER_BIN", "build/bin")) / "spotter"
PERCENTILES = [0.13, 2.28, 15.87, 50, 84.13, 97.72, 99.87]


def check(path: str) -> bool:
    arrays = load_file(path)
    results = json.loads(subprocess.run([SPOTTER, "stats", path, "--json"], capture_output=True, check=True).stdout)
    inexact, worst = [], 0.0
    for found in results:
        x = np.sort(arrays[found["name"]].double().numpy(), axis=None)
        exact = [*np.percentile(x, PERCENTILES), x.min(), x.max(), np.count_nonzero(x)]
        if [*found["percentiles"], found["min"], found["max"], found["nonzeros"]] != exact:
            inexact.append(found["name"])
        sums = {"std": x.std(), "l1": np.abs(x).sum(), "l2": np.sqrt((x * x).sum())}
        errors = [abs(found[name] - value) / (value or 1) for name, value in sums.items()]
        worst = max(worst, abs(found["mean"] - x.mean()) / (found["absmax"] or 1), *errors)
    print(f"{path}: {len(results)} tensors, {len(inexact)} not exact {inexact}, moments within {worst:.1e}")
    return len(results) == len(arrays) and not inexact and worst < 1e-12


if __name__ == "__main__":
    sys.exit(0 if all([check(path) for path in sys.argv[1:]]) else 1)
