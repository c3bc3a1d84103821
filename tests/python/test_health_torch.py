"""The health rules in real PyTorch training: cases that look like faults and are not, and the GPT's planted faults."""

import json
import runpy
import sys

import numpy as np
import pytest
import torch
from helpers import ROOT, attempt, run
from loops import batch, loss_of, network, read, table
from torch import nn

import spotter
from spotter.torch import watch


def findings(folder):
    """The run's own, and those that the rules find in its report."""
    found = json.loads(attempt("spotter", "check", folder / "report.h5", "--json").stdout)
    return [(one["rule"], one["tensor"], one["iteration"]) for one in found]


def train(folder, model, loss_at=None, rate=lambda step: 3e-3, steps=70):
    """For longer than the rules' patience, with everything watched in every step."""
    optimizer = torch.optim.Adam([one for one in model.parameters() if one.requires_grad])
    with watch(model, optimizer, folder, activations=True, update=True) as watched:
        for step in range(1, steps + 1):
            optimizer.param_groups[0]["lr"] = rate(step)
            loss = loss_at(step) if loss_at else loss_of(model, step)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            watched.step(loss=loss)
    return findings(folder)


def history(folder, key, name):
    return np.array([row[name] for row in table(folder, key).values()])


class Attention(nn.Module):
    """Over the rows of a batch. Its names say nothing."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.a, self.b, self.c = nn.Linear(6, 8), nn.Linear(6, 8), nn.Linear(6, 1)
        self.masked = nn.Identity()

    def forward(self, x):
        mask = torch.full((len(x), len(x)), -torch.inf).triu(1)
        return self.masked(self.a(x) @ self.b(x).T + mask).softmax(-1) @ self.c(x)


def with_batch_norm():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(6, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 1))


@pytest.mark.parametrize(("make", "bias"), [(Attention, "b.bias"), (with_batch_norm, "0.bias")])
def test_a_bias_that_cancels_is_healthy(tmp_path, make, bias):
    assert train(tmp_path, make()) == []
    sizes = history(tmp_path, "parameters/grad/absmax", bias)
    assert 0 < sizes.max() < 1e-5 * read(tmp_path, "parameters/grad/absmax").max(axis=1).min()


def test_a_mask_is_healthy_and_a_later_nan_is_named(tmp_path):
    model = Attention()

    def loss_at(step):
        if step == 60:
            model.c.bias.data.fill_(torch.nan)
        return loss_of(model, step)

    assert train(tmp_path, model, loss_at) == [("non-finite", "c", 60)]
    assert history(tmp_path, "activations/output/neginfs", "masked")[0] == 16 * 15 / 2


@pytest.mark.parametrize("warms_up", [True, False])
def test_a_blip_is_healthy_only_in_the_warm_up(tmp_path, warms_up):
    model = network()
    scale = torch.ones(())
    model[0].weight.register_hook(lambda grad: grad * scale)

    def loss_at(step):
        scale.fill_(40 if step == 30 else 0.1)
        return loss_of(model, step)

    found = train(tmp_path, model, loss_at, rate=lambda step: 1e-5 * (step if warms_up else 30))
    norms = history(tmp_path, "parameters/grad/l2", "0.weight")
    assert norms[29] > 20 * norms[:29].max()
    assert 2 < norms[29] / read(tmp_path, "parameters/grad/total_l2")[:29].max() < 20
    assert found == ([] if warms_up else [("gradient-spike", "0.weight", 30)])


class LoRA(nn.Module):
    def __init__(self):
        super().__init__()
        self.base = network().requires_grad_(False)
        self.down, self.up = nn.Linear(6, 4, bias=False), nn.Linear(4, 1, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x):
        return self.base(x) + self.up(self.down(x))


def with_zero_head():
    model = network()
    nn.init.zeros_(model[-1].weight)
    nn.init.zeros_(model[-1].bias)
    return model


@pytest.mark.parametrize("idle_steps", [0, 60])
@pytest.mark.parametrize(("make", "behind"), [(LoRA, "down.weight"), (with_zero_head, "0.weight")])
def test_a_zero_start_is_healthy_also_with_a_rate_of_zero(tmp_path, make, behind, idle_steps):
    assert train(tmp_path, make(), rate=lambda step: 3e-3 * (step > idle_steps), steps=idle_steps + 60) == []
    assert np.count_nonzero(history(tmp_path, "parameters/grad/absmax", behind) == 0) == idle_steps + 1


def test_unused_rows_of_an_embedding_are_healthy(tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(5000, 8), nn.Linear(8, 10))

    def loss_at(step):
        tokens = torch.randint(10, (32,))
        return nn.functional.cross_entropy(model(tokens), tokens)

    assert train(tmp_path, model, loss_at) == []
    assert history(tmp_path, "parameters/grad/zeros", "0.weight").min() >= 4990 * 8


@pytest.mark.parametrize(("size", "expected"), [(5, []), (50, [("unchanged-parameter", "unused", 1)])])
def test_an_unused_parameter_is_healthy_if_it_is_small(tmp_path, size, expected):
    model = network()
    model.unused = nn.Parameter(torch.ones(size))
    assert train(tmp_path, model) == expected


def test_a_head_that_grows_from_a_small_start_is_healthy(tmp_path):
    model = with_zero_head()
    nn.init.normal_(model[-1].weight, std=1e-3)
    assert train(tmp_path, model, rate=lambda step: 1e-2, steps=120) == []
    sizes = history(tmp_path, "activations/output/l2", "4")
    assert sizes[-60:].min() > 100 * sizes[0]


def test_overflows_that_a_scaler_skips_are_healthy(tmp_path):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24, growth_interval=10)
    with watch(model, optimizer, tmp_path, scaler=scaler, activations=True, update=True) as watched:
        for step in range(70):
            with torch.autocast("cpu", torch.float16):
                loss = (model(batch(step)) - batch(step)[:, :1]).square().mean()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            watched.step(loss=loss)
    assert findings(tmp_path) == []
    broken = sum(read(tmp_path, f"parameters/grad/{kind}") for kind in ["nans", "posinfs", "neginfs"]).any(axis=1)
    assert broken[:5].all() and broken[15:].any()


def loss_findings(folder, losses):
    model = network()
    with watch(model, None, folder, every=10**6) as watched:
        for loss in losses:
            watched.step(loss=loss)
    return [(rule, iteration) for rule, _, iteration in findings(folder)]


def test_a_loss_that_starts_at_zero_is_no_measure_of_progress(tmp_path):
    penalty = np.linspace(0, 0.01, 400) * np.random.default_rng(0).uniform(0.8, 1.2, 400)
    assert loss_findings(tmp_path, 7e-9 + penalty) == []


@pytest.mark.parametrize(("jump", "expected"), [(2, []), (20, [("loss-spike", 300)])])
def test_a_negative_loss_can_spike(tmp_path, jump, expected):
    losses = 3 * np.exp(-np.arange(400) / 50) - 2.5 + np.random.default_rng(0).normal(0, 0.05, 400)
    losses[299] = jump
    assert loss_findings(tmp_path, losses) == expected


def test_updates_between_the_samples_are_changes(tmp_path):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    with watch(model, optimizer, tmp_path, every=10, update=True) as watched:
        for step in range(1, 161):
            loss_of(model, step).backward()
            if step % 16 == 0:
                optimizer.step()
                optimizer.zero_grad()
            watched.step()
    assert not history(tmp_path, "parameters/update/l2", "0.weight")[:7].any()
    assert "unchanged-parameter" not in [rule for rule, _, _ in findings(tmp_path)]


def test_updates_are_lost_under_a_cyclic_rate_too(tmp_path):
    found = train(tmp_path, network().bfloat16(), rate=lambda step: 1e-6 * (1 + abs(step % 20 - 10)), steps=100)
    assert "lost-updates" in [rule for rule, _, _ in found]


def test_the_new_thresholds_can_be_set(tmp_path):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    for deviations, expected in [(8, [("loss-spike", 30)]), (1e6, [])]:
        health = spotter.HealthCheck(thresholds={"loss_spike": deviations})
        with watch(model, optimizer, tmp_path, health=health, overwrite=True) as watched:
            for step in range(1, 31):
                watched.step(loss=9 if step == 30 else 1 + step % 2 / 100)
        assert [(one.rule, one.iteration) for one in watched.findings] == expected


@pytest.fixture
def gpt(tmp_path, monkeypatch):
    """Runs the example in this process, which has imported PyTorch already."""

    def start(iterations, *flags):
        out = tmp_path / "-".join(["run", *map(str, flags[:3])]).replace("/", "")
        monkeypatch.setattr(sys, "argv", ["gpt", *map(str, ["--iterations", iterations, "--out", out, *flags])])
        runpy.run_path(str(ROOT / "examples" / "pytorch_gpt"), run_name="__main__")
        return out

    return start


def test_the_gpt_learns_a_text_without_a_finding(gpt, capfd):
    out = gpt(100, "--text", ROOT / "docs" / "health.md")
    assert "The model writes" in capfd.readouterr().out
    losses = read(out, "main/loss")
    assert len(losses) == 100 and losses[-10:].mean() < 0.7 * losses[0]
    assert findings(out) == []


@pytest.mark.parametrize(
    ("fault", "iterations"), [("growing-activation", 200), ("gradients-not-cleared", 100), ("gradient-underflow", 70)]
)
def test_a_fault_of_the_gpt_is_found(gpt, fault, iterations):
    assert fault in [rule for rule, _, _ in findings(gpt(iterations, "--fault", fault))]


def test_lost_updates_are_printed_in_one_line_and_kept_for_each_tensor(gpt):
    out = gpt(120, "--fault", "lost-updates", "--batch-size", 2)
    tensors = {tensor for rule, tensor, _ in findings(out) if rule == "lost-updates"}
    assert len(tensors) > 10
    for text in [attempt("spotter", "check", out / "report.h5").stdout, run("spotter", "show", out / "report.h5")]:
        assert text.count("lost-updates in") == 1 and f"lost-updates in {len(tensors)} tensors, first " in text


def test_the_garbage_batch_is_named_and_skip_spikes_undoes_its_harm(gpt):
    harmed, saved = gpt(130, "--fault", "loss-spike"), gpt(130, "--fault", "loss-spike", "--skip-spikes")
    assert findings(harmed)[0] == ("loss-spike", "main/loss", 100)
    assert list(np.flatnonzero(np.diff(read(saved, "skip_spikes/skipped"))) + 2) == [100]
    assert read(saved, "validation/loss")[-1] < read(harmed, "validation/loss")[-1]
