"""An ordinary PyTorch loop. The lines with `spotter` or `run` are all that Spotter adds."""

import math

import torch
from model import GPT
from settings import Settings
from text import Text
from torch import Tensor

import spotter.torch

WARM_UP = 50


def loss_of(model: GPT, batch: Tensor, settings: Settings) -> Tensor:
    batch = batch.to(settings.device)
    dtype = getattr(torch, settings.autocast or "bfloat16")
    with torch.autocast(batch.device.type, dtype, enabled=settings.autocast is not None):
        scores = model(batch[:, :-1])
    return torch.nn.functional.cross_entropy(scores.float().flatten(0, 1), batch[:, 1:].flatten())


def share_of_peak_rate(step: int, steps: int) -> float:
    """Up from 0 in a line, then down to a tenth along a cosine."""
    if step <= WARM_UP:
        return step / WARM_UP
    return 0.55 + 0.45 * math.cos(math.pi * (step - WARM_UP) / (steps - WARM_UP))


def train(text: Text, settings: Settings) -> GPT:
    torch.manual_seed(settings.seed)
    model = GPT(len(text.characters), settings.context, settings.qk_norm)
    model.to(settings.device, getattr(torch, settings.weights))
    optimizer = torch.optim.AdamW(model.parameters(), settings.lr, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: share_of_peak_rate(step, settings.iterations))
    needs_scale = settings.autocast == "float16" and settings.scale_loss
    scaler = torch.amp.GradScaler(torch.device(settings.device).type, enabled=needs_scale)

    with spotter.torch.watch(
        model, optimizer, settings.out, every=settings.every, scaler=scaler, activations=True, overwrite=True
    ) as run:
        run.extend(spotter.PrintReport(["iteration", "main/loss", "validation/loss"]))
        if settings.skip_spikes:
            run.extend(spotter.SkipSpikes())

        for iteration in range(1, settings.iterations + 1):
            batch = text.batch(settings.batch_size)
            if iteration == settings.garbage_at:
                batch = text.garbage(settings.batch_size)
            loss = loss_of(model, batch, settings)
            scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
            run.before_update(loss=loss)  # So that SkipSpikes sees the loss. Most loops just call run.step(loss=loss).
            if settings.clip is not None:
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_norm_(model.parameters(), settings.clip)
            scaler.step(optimizer)
            scaler.update()
            schedule.step()
            if settings.clear_gradients:
                optimizer.zero_grad()

            if iteration % 100 == 0 or iteration == settings.iterations:
                with torch.no_grad():
                    run.step({"validation/loss": loss_of(model, text.held_out(128), settings)})
            else:
                run.step()
    return model
