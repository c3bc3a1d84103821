"""Trains with and without planted faults, and prints the tables of docs/health.md.

It needs the Python package, and tests/requirements.txt. Runs that are already in the folder are only checked again.
"""

import argparse
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import fine_tunes
import matplotlib.pyplot as plt
import numpy as np
import torch
from common import table
from health_runs import Report, Runs

GPT_ITERATIONS = 400
# Each is named like the rule that must find it.
GPT_FAULTS = ["loss-spike", "growing-activation", "lost-updates", "gradients-not-cleared", "gradient-underflow"]
DENSE_FAULTS = {
    "nan-input": "non-finite",
    "huge-lr": "large-update",
    "tiny-lr": "small-update",
    "dead-relu": "dead-units",
    "deep-sigmoid": "vanishing-gradient",
    "zero-init": "all-zero",
    "detached-layer": "unchanged-parameter",
    "overfit": "overfitting",
}
HEALTHY_GPTS = {
    "float32": [],
    "float32, with a norm on queries and keys": ["--qk-norm"],
    "bfloat16 autocast, with clipping": ["--autocast", "bfloat16", "--clip", "1"],
    "float16 autocast, with a loss scaler": ["--autocast", "float16"],
}
BATCH_SIZES = [32, 128, 512]
RATES = [0.003, 0.01, 0.03, 0.1]
NORMS = {"Without a norm": [], "With a norm on queries and keys": ["--qk-norm"]}


def names(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in sorted(set(words)))


def span(numbers: Iterable[float], form: str) -> str:
    ordered = sorted(numbers)
    return " to ".join(dict.fromkeys([format(ordered[0], form), format(ordered[-1], form)]))


def fault_row(fault: str, rule: str, reports: list[Report]) -> list[str]:
    runs = [report.findings() for report in reports]
    rules = [{finding["rule"] for finding in run} for run in runs]
    firsts = [next(one for one in run if one["rule"] == rule) for run in runs if rule in {one["rule"] for one in run}]
    return [
        f"`{fault}`",
        f"`{rule}`",
        f"{len(firsts)} of {len(runs)}",
        names(first["tensor"] for first in firsts),
        span((first["iteration"] for first in firsts), "d") if firsts else "",
        names(set.union(*rules) - {rule}),
    ]


def faults(runs: Runs) -> None:
    def rows() -> Iterator[list[str]]:
        for fault in GPT_FAULTS:
            yield fault_row(fault, fault, runs.gpt(GPT_ITERATIONS, "--fault", fault))
        for fault, rule in DENSE_FAULTS.items():
            yield fault_row(fault, rule, runs.example("diagnose", "--fault", fault))

    table(["Fault", "Rule", "Seeds", "First tensor", "From iteration", "Other rules, on any seed"], rows())


def alarms(reports: list[Report]) -> str:
    runs = [report.findings() for report in reports]
    return f"{sum(map(bool, runs))} of {len(runs)} {names(one['rule'] for run in runs for one in run)}".strip()


def healthy_row(title: str, reports: list[Report]) -> list[str]:
    losses = np.array([report.column("main/loss") for report in reports])
    return [title, str(losses.shape[1]), f"{losses[:, :10].mean():.2f} → {losses[:, -10:].mean():.2f}", alarms(reports)]


def healthy(runs: Runs) -> None:
    def rows() -> Iterator[list[str]]:
        for title, flags in HEALTHY_GPTS.items():
            yield healthy_row(f"The GPT in {title}", runs.gpt(GPT_ITERATIONS, *flags))
        for name in fine_tunes.TASKS:
            yield healthy_row(name, runs.fine_tune(name))

    table(["Healthy run", "Iterations", "Loss", "Runs with a finding"], rows())


def examples(runs: Runs) -> None:
    """The healthy C++ examples."""

    def row(program: str, *flags: str) -> list[str]:
        return [f"`{program}`", *(alarms(runs.example(program, *flags, "--batch-size", size)) for size in BATCH_SIZES)]

    commands = [["diagnose"], ["tabular"], ["fashion_mnist", "--epochs", "1"]]
    table(["Runs with a finding, by batch size", *map(str, BATCH_SIZES)], (row(*command) for command in commands))


def guard(runs: Runs) -> None:
    clean = runs.gpt(GPT_ITERATIONS)

    def row(title: str, *flags: str) -> list[str]:
        reports = runs.gpt(GPT_ITERATIONS, *flags)
        losses = np.array([report.held_out_loss() for report in reports])
        harm = losses - [report.held_out_loss() for report in clean]
        skipped = (report.column("skip_spikes/skipped")[-1] for report in reports)
        return [
            title,
            f"{losses.mean():.3f}",
            span(harm, "+.3f"),
            span(skipped, ".0f") if "--skip-spikes" in flags else "",
        ]

    rows = [
        row("No garbage"),
        row("One batch of garbage", "--fault", "loss-spike"),
        row("The same with `--skip-spikes`", "--fault", "loss-spike", "--skip-spikes"),
    ]
    table(["Run", "Held-out loss", "Against the same seed without garbage", "Updates skipped"], rows)


def logits(runs: Runs) -> None:
    """Also draws attention-logits.png, with a line for each seed."""
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
    rows = [[f"{rate:g}"] for rate in RATES]
    for panel, (title, flags) in zip(panels, NORMS.items(), strict=True):
        panel.set(title=title, xlabel="Iteration", yscale="log")
        for row, rate, colour in zip(
            rows, RATES, plt.get_cmap("viridis")(np.linspace(0, 0.85, len(RATES))), strict=True
        ):
            reports = runs.gpt(GPT_ITERATIONS, "--lr", rate, *flags)
            curves = np.array([report.largest_attention_logit() for report in reports])
            lines = panel.plot(reports[0].column("activations/iteration"), curves.T, color=colour, linewidth=0.8)
            lines[0].set_label(f"{rate:g}")
            logit = float(np.median(curves[:, -1]))
            found = sum(any(one["rule"] == "growing-activation" for one in report.findings()) for report in reports)
            row.append(f"{round(logit, 1 - math.floor(math.log10(logit))):,g}")
            row.append(f"{np.median([report.held_out_loss() for report in reports]):.2f}")
            row.append(f"{found} of {len(reports)}")
    panels[0].set_ylabel("Largest attention logit")
    panels[1].legend(title="Peak learning rate", ncols=2, reverse=True)
    figure.savefig(runs.folder / "attention-logits.png", dpi=100)
    table(["Learning rate", "Logit", "Loss", "Found", "With the norm: logit", "Loss", "Found"], rows)


def main() -> None:
    parts = {part.__name__: part for part in [faults, healthy, examples, guard, logits]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103, 104, 105])
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--out", type=Path, default=Path("build/health"), help="where the reports and the picture go")
    flags = parser.parse_args()
    torch.set_num_threads(1)
    for part in flags.parts:
        parts[part](Runs(flags.out, flags.seeds))


if __name__ == "__main__":
    main()
