"""The outputs of modules, and their gradients, against NumPy."""

import math

import numpy as np
import pytest
import torch
from loops import assert_channels, assert_reported, batch, loss_of, network, numbers, read, table
from torch import nn
from torch.utils.checkpoint import checkpoint

import spotter
from spotter.torch import watch

pytestmark = pytest.mark.filterwarnings("error:spotter")


def true_taps(layers, inputs):
    """Each layer's output and its gradient, with nothing done in place."""
    outputs = {}
    for name, layer in layers.named_children():
        inputs = outputs[name] = layer(inputs.clone())
    found = torch.autograd.grad(inputs.square().mean(), list(outputs.values()))
    return {name: numbers(one) for name, one in outputs.items()}, dict(zip(outputs, map(numbers, found), strict=True))


@pytest.mark.parametrize("way", ["plain", "checkpoint", "reentrant"])
def test_outputs_before_an_in_place_relu_and_under_checkpoints(tmp_path, way):
    model, inputs = network(), batch(0).reshape(2, 8, 6).requires_grad_()
    model[1].inplace = True
    outputs, grads = true_taps(model, inputs)
    with watch(model, None, tmp_path, activations=True) as run:
        result = model(inputs) if way == "plain" else checkpoint(model, inputs, use_reentrant=way == "reentrant")
        result.square().mean().backward()
        with torch.no_grad():
            model.eval()(100 * inputs)
        run.step()
    assert_reported(tmp_path, "activations/output", {1: outputs})
    assert_reported(tmp_path, "activations/grad", {1: grads})
    assert table(tmp_path, "activations/output/size")[1]["0"] == 16 * 33


def test_all_micro_batches_of_a_step_count(tmp_path):
    model, parts = network(), [batch(1, 5), 3 + batch(2, 9), batch(3, 2)]
    truths = [true_taps(model, part) for part in parts]
    with watch(model, None, tmp_path, activations=True, channels=True) as run:
        for part in parts:
            model(part).square().mean().backward()
        run.step()
    for side, group in enumerate(["output", "grad"]):
        whole = {name: np.concatenate([truth[side][name] for truth in truths]) for name in truths[0][side]}
        assert_reported(tmp_path, f"activations/{group}", {1: whole}, but="percentiles")
        assert_channels(tmp_path, f"activations/{group}", {1: whole}, -1)


def test_a_nan_in_the_first_micro_batch_is_traced_to_its_module(tmp_path):
    class Root(nn.Module):
        def forward(self, inputs):
            return (inputs + self.shift).sqrt()

    model = nn.Sequential(nn.Linear(6, 6), Root(), nn.Linear(6, 1))
    with watch(model, None, tmp_path, activations=True) as run:
        for step in (1, 2, 3):
            model.zero_grad()
            for model[1].shift in (0 if step == 3 else 100, 100):
                loss_of(model, step).backward()
            run.step()
    assert [(one.rule, one.tensor, one.iteration) for one in run.findings] == [("non-finite", "1", 3)]


def test_tuples_and_dictionaries_and_patterns(tmp_path):
    class Head(nn.Module):
        def forward(self, inputs):
            return {"doubled": 2 * inputs, "choice": inputs.argmax(), "nothing": None}

    model = nn.ModuleDict({"lstm": nn.LSTM(6, 4), "head": Head(), "unwatched": nn.Tanh()})
    with watch(model, None, tmp_path, activations=["lstm", "h*"]) as run:
        sequence, (hidden, cell) = model["lstm"](batch(0))
        doubled = model["head"](sequence)["doubled"]
        model["unwatched"](doubled).sum().backward()
        run.step()
    truth = {"lstm/0": sequence, "lstm/1/0": hidden, "lstm/1/1": cell, "head/doubled": doubled}
    assert_reported(tmp_path, "activations/output", {1: {name: numbers(one) for name, one in truth.items()}})


def test_a_convolutions_units_are_its_channels(tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU())
    model[0].bias.data[:2] = -100
    with watch(model, None, tmp_path, activations=True, channels=True) as run:
        model(torch.randn(4, 3, 9, 9)).sum().backward()
        run.step()
    assert table(tmp_path, "activations/output/dead_channels")[1] == {"0": 0, "1": 2 / 8}


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_run_with_every_option_outlives_tensors_without_a_finite_value(tmp_path, bad):
    model = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 3))
    optimizer = torch.optim.Adam(model.parameters())
    options = ["activations", "update", "optimizer_state", "channels", "kurtosis", "fingerprints"]
    with watch(model, optimizer, tmp_path, **dict.fromkeys(options, True)) as run:
        for value in (1, bad, 1, 1):
            for _ in range(2):
                model(torch.full((2, 4), float(value))).square().sum().backward()
            optimizer.step()
            optimizer.zero_grad()
            run.step()
    assert [(one.rule, one.iteration) for one in run.findings][:1] == [("non-finite", 2)]
    indices = spotter.open_report(tmp_path)["parameters/grad/channel_absmax_index"]
    assert np.isnan(indices.values).tolist() == [[False] * 4] + [[True] * 4] * 3


def test_the_pass_of_a_gradient_penalty_is_no_gradient_of_the_loss(tmp_path):
    model = nn.Sequential(nn.Linear(6, 5), nn.Tanh(), nn.Linear(5, 1))
    with watch(model, None, tmp_path, activations="2") as run:
        inputs = torch.randn(16, 6, requires_grad=True)
        output = model(inputs)
        (slope,) = torch.autograd.grad(output.sum(), inputs, create_graph=True)
        (output.mean() + slope.square().mean()).backward()
        run.step()
    assert read(tmp_path, "activations/grad/l2").tolist() == [[0.25]]


def test_an_evaluation_with_gradients_on_gets_a_warning(tmp_path):
    model = nn.Sequential(nn.Linear(6, 1))
    with pytest.warns(match="Evaluate under torch.no_grad"), watch(model, None, tmp_path, activations=True) as run:
        model.eval()(torch.ones(6))
        model.train()(torch.ones(6)).sum().backward()
        run.step()
