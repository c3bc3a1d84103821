"""The runs of health.py. Each kind is trained once for each seed, and leaves its report in a folder."""

import contextlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import fine_tunes
import h5py
import numpy as np
from common import BIN, output
from wide_products import WideProducts


@dataclass
class Report:
    path: Path

    def findings(self) -> list[dict[str, Any]]:
        check = subprocess.run([BIN / "spotter", "check", self.path, "--json"], capture_output=True, text=True)
        if check.returncode not in (0, 1):
            raise SystemExit(check.stderr)
        return list(json.loads(check.stdout))

    def column(self, key: str) -> Any:
        with h5py.File(self.path) as file:
            return file[key][...]

    def held_out_loss(self) -> float:
        return float(self.column("validation/loss")[-1])

    def largest_attention_logit(self) -> Any:
        """For each sampled iteration of the GPT, over all its layers."""
        is_logits = [layer.endswith(b".logits") for layer in self.column("activations/layer")]
        return np.max(self.column("activations/output/max")[:, is_logits], axis=1)


@contextlib.contextmanager
def output_to(log: Path) -> Iterator[None]:
    """Also that of the C++ library."""
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        with log.open("w") as file:
            for stream in saved:
                os.dup2(file.fileno(), stream)
            yield
    finally:
        sys.stdout.flush()
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)


@dataclass
class Runs:
    folder: Path
    seeds: list[int]

    def example(self, program: str, *flags: object) -> list[Report]:
        def train(seed: int, out: Path) -> None:
            data = []
            if program == "tabular":
                output(sys.executable, "examples/tabular/wine.py", out / "wine.h5")
                data = ["--data", out / "wine.h5"]
            print(output(BIN / program, *flags, *data, "--seed", seed, "--out", out, "--overwrite"))

        return self._on_seeds([program, *flags], train)

    def gpt(self, iterations: int, *flags: object) -> list[Report]:
        """In this process, since importing PyTorch takes longer than some of the runs."""
        sys.path.append(str(Path(__file__).parents[1] / "examples" / "pytorch_gpt"))
        from settings import Settings, parse
        from text import Text
        from train import train

        shared = parse([*map(str, flags), f"--iterations={iterations}"])

        def train_seed(seed: int, out: Path) -> None:
            settings = replace(shared, seed=seed, out=out)
            with WideProducts() if settings.autocast or settings.weights != "float32" else contextlib.nullcontext():
                train(Text(None, settings.context), settings)

        # Flags that mean the same share their runs.
        changes = [f"{name} {value}" for name, value in vars(shared).items() if value != getattr(Settings, name)]
        return self._on_seeds(["gpt", *changes], train_seed)

    def fine_tune(self, name: str) -> list[Report]:
        """Odd seeds train in float32, and even ones under bfloat16 autocast."""

        def train(seed: int, out: Path) -> None:
            bfloat16 = seed % 2 == 0
            with WideProducts() if bfloat16 else contextlib.nullcontext():
                fine_tunes.fine_tune(name, seed, bfloat16, out)

        return self._on_seeds([name], train)

    def _on_seeds(self, words: list[object], train: Callable[[int, Path], None]) -> list[Report]:
        reports = []
        for seed in self.seeds:
            out = self.folder / re.sub(r"[^\w.]+", "-", " ".join(map(str, words))) / str(seed)
            if not (out / "finished").exists():
                out.mkdir(parents=True, exist_ok=True)
                with output_to(out / "log.txt"):
                    train(seed, out)
                (out / "finished").touch()
            reports.append(Report(out / "report.h5"))
        return reports
