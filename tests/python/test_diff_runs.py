"""`spotter diff` finds faults that were planted in the training of a small BERT."""

import h5py
import numpy as np
import pytest
import torch
from helpers import ROOT, diff
from transformers import BertConfig, BertForMaskedLM

from spotter.torch import watch

TEXT = torch.tensor(list((ROOT / "tests/promises/0.1/program.cpp").read_bytes()))
LAYER = "bert.encoder.layer.1"


def train(folder, fault=None, attention="eager", steps=6, **options):
    """The fault is called with the middle block, the optimizer and the batch before iteration 4."""
    torch.manual_seed(0)
    sizes = {"vocab_size": 256, "hidden_size": 32, "intermediate_size": 64, "max_position_embeddings": 16}
    no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    config = BertConfig(
        num_hidden_layers=3, num_attention_heads=2, attn_implementation=attention, **sizes, **no_dropout
    )
    model = BertForMaskedLM(config)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    options = {"activations": True, "update": True, "fingerprints": True, "health": False} | options
    with watch(model, optimizer, folder, **options) as run:
        for iteration, batch in enumerate(TEXT[: steps * 64].clone().view(steps, 4, 16), 1):
            if fault and iteration == 4:
                fault(model.get_submodule(LAYER), optimizer, batch)
            loss = model(batch, labels=batch).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            run.step(loss=loss)
    return folder


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return train(tmp_path_factory.mktemp("base"))


def swap_two_weights(block, *_):
    row = block.output.dense.weight.data[0]
    row[[0, 1]] = row[[1, 0]]


def flip_a_bit(block, *_):
    block.output.dense.weight.data.view(torch.int32)[3, 5] ^= 1


def change_epsilon(block, *_):
    block.output.LayerNorm.eps = 1e-5


def change_a_token(_, __, batch):
    batch[0, 0] += 1


def halve_a_gradient(block, *_):
    block.intermediate.dense.weight.register_hook(lambda gradient: gradient / 2)


def change_the_rate(_, optimizer, __):
    optimizer.param_groups[0]["lr"] *= 2


@pytest.mark.parametrize(
    ("fault", "tensor", "key"),
    [
        (flip_a_bit, f"{LAYER}.output.dense.weight", "parameters/data/"),
        (change_epsilon, f"{LAYER}.output.LayerNorm", "activations/output/"),
        (change_a_token, "bert.embeddings.word_embeddings", "activations/output/"),
        (halve_a_gradient, f"{LAYER}.intermediate.dense.weight", "parameters/grad/l2"),
        (change_the_rate, "", "main/lr"),
    ],
)
def test_a_fault_is_traced_to_its_step_and_tensor(base, tmp_path, fault, tensor, key):
    first = diff(base, train(tmp_path, fault))["first"]
    assert (first["iteration"], first["tensor"]) == (4, tensor) and first["key"].startswith(key)


def test_fingerprints_see_two_values_change_places(base, tmp_path):
    first = diff(base, train(tmp_path, swap_two_weights), "--include", "*/fingerprint")["first"]
    assert (first["iteration"], first["tensor"]) == (4, f"{LAYER}.output.dense.weight")
    assert first["key"] == "parameters/data/fingerprint" and diff(base, tmp_path)["first"]["tensor"] == first["tensor"]


def test_a_longer_run_that_records_less_agrees(base, tmp_path):
    result = diff(base, train(tmp_path, steps=9, every=2, activations=False, fingerprints=False))
    assert result["first"] is None and result["only_b"]["iterations"]["main"] == [7, 8, 9]
    assert "activations/output/l2" in result["only_a"]["keys"]


def test_another_attention_kernel_agrees_within_a_tolerance(base, tmp_path):
    result = diff(base, train(tmp_path, attention="sdpa"))
    assert result["first"]["iteration"] == 1 and "layer.0.attention.self" in result["first"]["tensor"]
    assert result["noise"] == [f"bert.encoder.layer.{index}.attention.self.key.bias" for index in range(3)]
    with h5py.File(base / "report.h5") as a, h5py.File(tmp_path / "report.h5") as b:
        a, b = a["main/loss"][...], b["main/loss"][...]
    gaps = np.abs(a - b) / np.maximum(a, b)
    assert all(row["loss"] == gaps[row["iteration"] - 1] for row in result["growth"])
    assert diff(base, tmp_path, "--rtol", 1e-2)["first"] is None
