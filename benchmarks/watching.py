"""What spotter.torch.watch adds to a PyTorch loop on the CPU, beside wandb and plain calls. `scripts/bench python`."""

import contextlib
import os
import statistics
import tempfile
import time
import types
import unittest.mock
from collections.abc import Callable, Iterator
from pydoc_data.topics import topics
from typing import Any

import torch
import transformers
from common import table, timed

import spotter.torch
from spotter.torch._iteration import Iterations

# A step of training, which is given the run that watches it, if any.
Step = Callable[[spotter.torch.Run | None], None]


def milliseconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return 1e3 * (time.perf_counter() - start)


@contextlib.contextmanager
def watched(model: Any, optimizer: Any, options: dict[str, Any] | None) -> Iterator[spotter.torch.Run | None]:
    if options is None:
        yield None
        return
    with tempfile.TemporaryDirectory() as folder, spotter.torch.watch(model, optimizer, folder, **options) as run:
        yield run


@contextlib.contextmanager
def time_inside() -> Iterator[list[float]]:
    """Notes the time of each call that measures or reports. Whole steps vary by more than these add."""
    times: list[float] = []

    def timing(method: Callable[..., None]) -> Callable[..., None]:
        return lambda *arguments: times.append(milliseconds(method, *arguments))

    methods = {name: timing(getattr(Iterations, name)) for name in ("_sample", "tap", "end")}
    with unittest.mock.patch.multiple(Iterations, **methods):  # type: ignore[call-overload]
        yield times


def in_turns(
    model: Any, optimizer: Any, step: Step, cases: dict[str, Any], rounds: int, steps: int
) -> dict[str, list[float]]:
    """Each case's median step in each round. A case is the options of watch(), or None. A run's first step is extra."""
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(rounds):
        for name, options in cases.items():
            with watched(model, optimizer, options) as run:
                step(run)
                times[name].append(statistics.median(milliseconds(step, run) for _ in range(steps)))
    return times


def wandb_histograms(tensors: list[torch.Tensor]) -> Callable[[], object]:
    """What wandb.watch calls for each tensor, with no run and no service. The results are dropped."""
    os.environ |= {"WANDB_MODE": "disabled", "WANDB_ERROR_REPORTING": "false"}
    import wandb
    from wandb.integration.torch import wandb_torch

    vars(wandb)["run"] = types.SimpleNamespace(_log=lambda *_, **__: None)
    history = vars(wandb_torch)["TorchHistory"]()
    return lambda: [history.log_tensor_stats(tensor, "name") for tensor in tensors]


def plain_calls(tensors: list[torch.Tensor]) -> list[object]:
    return [
        (one.mean(), one.std(), one.min(), one.max(), one.norm(), one.count_nonzero(), one.isnan().sum())
        for one in tensors
    ]


def gpt2() -> None:
    name = "openai-community/gpt2"
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(name)
    text = " ".join(topics[topic] for topic in ("execmodel", "types"))[:6000]
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(text, return_tensors="pt", truncation=True).input_ids.view(8, 128)
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5)

    def step(run: spotter.torch.Run | None) -> None:
        optimizer.zero_grad()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        if run is not None:
            run.step(loss=loss)

    def row(title: str, options: dict[str, Any]) -> list[str]:
        with watched(model, optimizer, options) as run, time_inside() as inside:
            step(run)
            times = []
            for _ in range(3):
                inside.clear()
                whole = milliseconds(step, run)
                times.append((sum(inside), whole - sum(inside)))
        added, rest = map(statistics.median, zip(*times, strict=True))
        return [title, f"{added:,.0f} ms", f"{rest:,.0f} ms", f"{added / rest:.1%}"]

    rows = [row("weights and gradients, with unaligned weights", {})]
    for one in model.parameters():
        one.data = one.data.clone()
    rows += [row("weights and gradients", {}), row("the same, and activations", {"activations": True})]
    table(["Fine-tuning GPT-2 small", "In Spotter", "The rest of a step", "Longer by"], rows)

    def sample(run: Any) -> None:
        """A backward pass that does next to nothing, and leaves the last step's gradients."""
        (0 * model.transformer.ln_f.bias.sum()).backward()
        run.step(loss=0)

    tensors = [tensor.detach() for one in model.parameters() for tensor in (one, one.grad)]
    with watched(model, optimizer, {"health": spotter.HealthCheck(ignore=["*"])}) as run:
        peers: dict[str, Callable[[], object]] = {
            "Spotter": lambda: sample(run),
            "PyTorch calls, moments and counts only": lambda: plain_calls(tensors),
            "`wandb.watch`'s histograms": wandb_histograms(tensors),
        }
        turns = [{peer: milliseconds(work) for peer, work in peers.items()} for _ in range(5)]
    added = {peer: statistics.median(turn[peer] for turn in turns) for peer in peers}
    table(
        ["Its weights and gradients", "Time, and times Spotter's"],
        ([peer, timed(own, added["Spotter"])] for peer, own in added.items()),
    )


def many_tensors() -> None:
    model = torch.nn.ParameterList(torch.randn(4) for _ in range(1000))
    parameters = list(model)
    optimizer = torch.optim.SGD(parameters, 1e-3, foreach=True)

    def step(run: spotter.torch.Run | None) -> None:
        optimizer.zero_grad()
        torch.autograd.backward(torch.cat(parameters).square().sum())
        optimizer.step()
        if run is not None:
            run.step(loss=0)

    # With one tensor included, all are still handed over, but the engine and the report have next to nothing to do.
    cases = {"": None, "not due": {"every": 10**9}, "sampled: Python's share": {"include": "0"}, "sampled: all": {}}
    times = in_turns(model, optimizer, step, cases, rounds=15, steps=21)
    base = times.pop("")
    added = {case: statistics.median(a - b for a, b in zip(own, base, strict=True)) for case, own in times.items()}
    table(["A step of 1,000 small tensors", "Added time"], ([case, f"{ms:.2f} ms"] for case, ms in added.items()))


if __name__ == "__main__":
    many_tensors()
    gpt2()
