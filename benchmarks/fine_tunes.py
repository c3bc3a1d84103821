"""Healthy fine-tunes of pretrained models for health.py, with inputs small enough for a CPU."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import peft
import torch
import transformers
from torch import Tensor

import spotter.torch

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
ITERATIONS, WARM_UP = 72, 8


@dataclass
class Task:
    model: Any
    batch: Callable[[], dict[str, Tensor]]
    lr: float
    sgd: bool = False


def snippets(name: str, length: int, chapters: int) -> tuple[Tensor, Tensor]:
    """Rows of tokens from the longest chapters of Python's language reference, and each row's chapter."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    texts = [" ".join(text.split()) for text in sorted(topics.values(), key=len)[-chapters:]]
    tokens = tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
    rows = [torch.tensor(chapter).unfold(0, length, length) for chapter in tokens]
    return torch.cat(rows), torch.cat([torch.full((len(part),), index) for index, part in enumerate(rows)])


def draw(size: int, **columns: Tensor) -> Callable[[], dict[str, Tensor]]:
    def batch() -> dict[str, Tensor]:
        rows = torch.randint(len(columns["labels"]), (size,))
        return {name: column[rows] for name, column in columns.items()}

    return batch


def clothes(size: int) -> Callable[[], dict[str, Tensor]]:
    def read(name: str, header: int) -> Tensor:
        return torch.frombuffer(bytearray(gzip.decompress((FASHION_MNIST / name).read_bytes())), dtype=torch.uint8)[
            header:
        ]

    pixels = read("t10k-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28) / 90 - 0.8
    return draw(size, pixel_values=pixels.expand(-1, 3, -1, -1), labels=read("t10k-labels-idx1-ubyte.gz", 8).long())


def encoder() -> Task:
    """It has key biases, unused rows of embeddings, and a head that starts small."""
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokens, chapters = snippets(name, length=12, chapters=4)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, num_labels=4)
    return Task(model, draw(8, input_ids=tokens, labels=chapters), lr=5e-5)


def decoder_with_lora() -> Task:
    name = "distilbert/distilgpt2"
    tokens, _ = snippets(name, length=16, chapters=20)
    lora = peft.LoraConfig(r=8, lora_alpha=16, target_modules=["c_attn"], fan_in_fan_out=True)
    model = peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(name), lora)
    return Task(model, draw(2, input_ids=tokens, labels=tokens), lr=5e-4)


def t5() -> Task:
    """It continues a text. Its outputs reach tens of thousands, and it taps masks."""
    name = "google-t5/t5-small"
    tokens, _ = snippets(name, length=16, chapters=20)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    return Task(model, draw(2, input_ids=tokens[:, :10], labels=tokens[:, 10:]), lr=1e-4)


def vit() -> Task:
    """Its head starts at zero."""
    model = transformers.AutoModelForImageClassification.from_pretrained("facebook/dinov2-small", num_labels=10)
    torch.nn.init.zeros_(model.classifier.weight)
    return Task(model, clothes(12), lr=5e-5)


def resnet() -> Task:
    """Its convolutions are given biases, which the batch norms cancel."""
    model = transformers.AutoModelForImageClassification.from_pretrained(
        "microsoft/resnet-50", num_labels=10, ignore_mismatched_sizes=True
    )
    for module in model.modules():
        if isinstance(module, torch.nn.Conv2d):
            module.bias = torch.nn.Parameter(torch.zeros(module.out_channels))
    return Task(model, clothes(16), lr=2e-3, sgd=True)


TASKS = {
    "MiniLM, an encoder": encoder,
    "DistilGPT2 with LoRA": decoder_with_lora,
    "T5-small": t5,
    "DINOv2-small, a ViT": vit,
    "ResNet-50": resnet,
}


def fine_tune(name: str, seed: int, bfloat16: bool, out: Path) -> None:
    """With the schedule and the clipping that Transformers' Trainer has. Every second step is sampled."""
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    torch.manual_seed(seed)
    task = TASKS[name]()
    model = task.model.train()
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()  # Out of the mapped file.
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = (
        torch.optim.SGD(trained, task.lr, momentum=0.9, fused=True)
        if task.sgd
        else torch.optim.AdamW(trained, task.lr, fused=True)
    )
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, WARM_UP, ITERATIONS)  # type: ignore[no-untyped-call]
    with spotter.torch.watch(
        model, optimizer, out, every=2, activations=True, update=True, health=False, overwrite=True
    ) as run:
        for _ in range(ITERATIONS):
            with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
                loss = model(**task.batch()).loss
            loss.backward()
            if not task.sgd:
                torch.nn.utils.clip_grad_norm_(trained, 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            run.step(loss=loss)
