"""The callbacks in real Trainers of Lightning and Transformers, against NumPy on gradients found without them."""

import copy
import subprocess
import sys

import lightning
import numpy as np
import pytest
import torch
import transformers
from helpers import ROOT, contents, run
from lightning.pytorch.callbacks import ModelCheckpoint
from loops import assert_reported, gradients, loss_of, network, read, weights

import spotter.lightning
import spotter.transformers

pytestmark = pytest.mark.filterwarnings("ignore", "error:spotter")


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net, self.data, self.grad, self.losses = network(), {}, {}, []

    def training_step(self, seed):
        loss = loss_of(self.net, int(seed))
        self.losses.append(loss.item())
        self.log("train/seed", float(seed))
        return loss

    def validation_step(self, seed):
        self.log("val_loss", loss_of(self.net, int(seed)), batch_size=1)

    def on_after_backward(self):
        self.data[self.global_step + 1], self.grad[self.global_step + 1] = weights(self), gradients(self)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.01)


def fit(folder, epochs, checkpoint=None):
    module = Regression()
    saver = ModelCheckpoint(folder, "{epoch}", save_top_k=-1)
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=epochs,
        accumulate_grad_batches=2,
        gradient_clip_val=0.01,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=[spotter.lightning.SpotterCallback(folder, activations=True), saver],
    )
    loader = torch.utils.data.DataLoader
    trainer.fit(module, loader(range(5)), loader([77]), ckpt_path=checkpoint)
    return module


def test_lightning_with_accumulation_clipping_and_validation(tmp_path):
    module = fit(tmp_path, 2)
    assert_reported(tmp_path, "parameters/data", module.data)
    assert_reported(tmp_path, "parameters/grad", module.grad)
    losses = [np.mean(module.losses[start:end]) for start, end in [(0, 2), (2, 4), (4, 5), (5, 7), (7, 9), (9, 10)]]
    np.testing.assert_allclose(read(tmp_path, "main/loss"), losses, 1e-6)
    assert read(tmp_path, "train/seed").tolist() == [1, 3, 4] * 2
    assert read(tmp_path, "validation/iteration").tolist() == [3, 6]
    assert read(tmp_path, "validation/loss")[-1] == pytest.approx(loss_of(module.net, 77).item())


def test_lightning_resumes_from_its_checkpoint(tmp_path):
    fit(tmp_path / "whole", 3)
    fit(tmp_path / "resumed", 2)
    fit(tmp_path / "resumed", 3, tmp_path / "resumed" / "epoch=0.ckpt")
    assert contents(tmp_path / "resumed" / "report.h5") == contents(tmp_path / "whole" / "report.h5")


@pytest.mark.parametrize("interval", [1.0, 3])
def test_lightning_logs_into_the_step_that_it_has_just_saved(tmp_path, interval):
    class WithMeans(Regression):
        def training_step(self, seed):
            self.log("both", float(seed), on_step=True, on_epoch=True, batch_size=1)
            return super().training_step(seed)

    savers = [ModelCheckpoint(tmp_path, every_n_train_steps=3)]
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    callbacks = [spotter.lightning.SpotterCallback(tmp_path), *savers]
    trainer = lightning.Trainer(
        accelerator="cpu", max_epochs=2, val_check_interval=interval, callbacks=callbacks, **quiet
    )
    trainer.fit(WithMeans(), torch.utils.data.DataLoader(range(6)), torch.utils.data.DataLoader([77]))
    assert read(tmp_path, "validation/iteration").tolist() == ([3, 6, 9, 12] if interval == 3 else [6, 12])
    assert read(tmp_path, "main/both").tolist() == list(range(6)) * 2
    np.testing.assert_array_equal(read(tmp_path, "main/both_epoch"), ([np.nan] * 5 + [2.5]) * 2)


TOKENS = torch.randint(50, (4, 12), generator=torch.Generator().manual_seed(0))


def gpt_trainer(folder, *callbacks, **options):
    torch.manual_seed(0)
    sizes = {"n_layer": 1, "n_head": 2, "n_embd": 16, "vocab_size": 50, "n_positions": 12}
    config = transformers.GPT2Config(**sizes, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0, bos_token_id=0, eos_token_id=0)
    arguments = transformers.TrainingArguments(
        folder,
        use_cpu=True,
        max_steps=6,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        max_grad_norm=0.01,
        learning_rate=0.01,
        logging_steps=2,
        eval_steps=3,
        save_steps=2,
        disable_tqdm=True,
        **{"eval_strategy": "steps", **options},
    )
    rows = [{"input_ids": row, "labels": row} for row in TOKENS]
    callbacks = [spotter.transformers.SpotterCallback(folder, activations="*.mlp"), *callbacks]
    model = transformers.GPT2LMHeadModel(config)
    return transformers.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows, callbacks=callbacks)


def test_transformers_gives_unclipped_gradients_and_its_logs(tmp_path):
    data, grad = {}, {}

    class Truth(transformers.TrainerCallback):
        def on_step_begin(self, args, state, control, model, **_):
            twin = copy.deepcopy(model)
            twin(TOKENS, labels=TOKENS).loss.backward()
            data[state.global_step + 1], grad[state.global_step + 1] = weights(twin), gradients(twin)

    trainer = gpt_trainer(tmp_path, Truth())
    trainer.train()
    assert_reported(tmp_path, "parameters/data", data)
    logged = [entry for entry in trainer.state.log_history if "loss" in entry]
    # The Trainer divides by its own count of tokens.
    norm = np.sqrt(sum(np.square(one).sum() for one in grad[2].values()))
    factor = logged[0]["grad_norm"] / norm
    assert norm > 0.1 and 0.9 < factor < 1.01
    scaled = {step: {name: factor * one for name, one in tensors.items()} for step, tensors in grad.items()}
    assert_reported(tmp_path, "parameters/grad", scaled, 1e-4, but="nonzeros")
    report = spotter.open_report(tmp_path)
    losses = report["main/loss"].dropna("iteration")
    assert losses.iteration.values.tolist() == [2, 4, 6]
    assert losses.values.tolist() == [entry["loss"] for entry in logged]
    assert report["validation/loss"].iteration.values.tolist() == [3, 6]


def test_transformers_evaluates_into_the_step_that_it_has_just_saved(tmp_path):
    trainer = gpt_trainer(tmp_path, eval_strategy="epoch")
    trainer.train()
    logged = {entry["step"]: entry["eval_loss"] for entry in trainer.state.log_history if "eval_loss" in entry}
    assert len(logged) == 6
    assert dict(zip(read(tmp_path, "validation/iteration"), read(tmp_path, "validation/loss"), strict=True)) == logged
    gpt_trainer(tmp_path, eval_strategy="epoch").train(str(tmp_path / "checkpoint-2"))
    assert read(tmp_path, "parameters/grad/iteration").tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("restore", [False, True])
def test_transformers_resumes_from_its_checkpoint(tmp_path, restore):
    def measured():
        return {key: one for key, one in contents(tmp_path / "report.h5").items() if not key.startswith("main/")}

    gpt_trainer(tmp_path).train()
    whole = measured()
    gpt_trainer(tmp_path, restore_callback_states_from_checkpoint=restore).train(str(tmp_path / "checkpoint-2"))
    assert measured() == whole
    assert read(tmp_path, "main/iteration").tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.slow
def test_the_fine_tuning_example_runs_without_a_finding(tmp_path):
    command = [
        sys.executable,
        ROOT / "examples" / "fine_tune.py",
        ROOT / "README.md",
        "--steps",
        "8",
        "--out",
        tmp_path,
    ]
    subprocess.run(command, check=True)
    assert read(tmp_path, "parameters/update/l2").shape == (8, 76)
    run("spotter", "check", tmp_path / "report.h5")
