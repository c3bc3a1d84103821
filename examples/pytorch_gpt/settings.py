"""The settings of a run, the faults that change them, and the command line."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Settings:
    text: Path | None = None
    out: Path = Path("result/pytorch_gpt")
    device: str = "cpu"
    seed: int = 1
    iterations: int = 2000
    batch_size: int = 16
    context: int = 32
    lr: float = 3e-3
    clip: float | None = None
    qk_norm: bool = False
    autocast: str | None = None
    every: int = 5
    skip_spikes: bool = False
    # Only faults change these.
    weights: str = "float32"
    scale_loss: bool = True
    clear_gradients: bool = True
    garbage_at: int | None = None


# Each is named like the rule that finds it.
FAULTS: dict[str, dict[str, Any]] = {
    "loss-spike": {"garbage_at": 100},
    "growing-activation": {"lr": 0.1},
    "lost-updates": {"weights": "bfloat16", "lr": 1e-5},
    "gradients-not-cleared": {"clear_gradients": False},
    "gradient-underflow": {"autocast": "float16", "scale_loss": False},
}


def parse(arguments: Sequence[str] | None = None) -> Settings:
    parser = argparse.ArgumentParser(
        prog="python examples/pytorch_gpt",
        description="Trains a small character GPT, and watches it with Spotter.",
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("--text", type=Path, metavar="FILE", help="what to learn; by default Python's language reference")
    add("--out", type=Path, metavar="FOLDER", help=f"where report.h5 goes; by default {Settings.out}")
    add("--fault", choices=["none", *FAULTS], help="a mistake to plant, named like the rule that finds it")
    add("--skip-spikes", action="store_true", help="skip each update whose loss or gradient norm is a spike")
    add("--qk-norm", action="store_true", help="normalise the queries and keys")
    add("--autocast", choices=["bfloat16", "float16"], help="compute in this type; float16 with a loss scaler")
    add("--lr", type=float, help=f"the peak learning rate; by default {Settings.lr}")
    add("--clip", type=float, metavar="NORM", help="clip the gradients")
    for name in ["iterations", "batch_size", "context", "every"]:
        add(f"--{name.replace('_', '-')}", type=count, metavar="N", help=f"by default {getattr(Settings, name)}")
    add("--seed", type=int)
    add("--device", help="such as cuda; by default cpu")
    given = vars(parser.parse_args(arguments))
    if "text" in given and not given["text"].is_file():
        parser.error(f"--text: there is no file {given['text']}")
    return replace(Settings(**FAULTS.get(given.pop("fault", "none"), {})), **given)


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("pass a number of 1 or more")
    return int(text)
