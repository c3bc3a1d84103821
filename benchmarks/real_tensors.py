"""real_tensors.py FOLDER: saves the weights of GPT-2 small and ResNet-50, and their gradients on one batch.

The files are named MODEL-KIND-DTYPE.safetensors. FP8 and int8 tensors are scaled by their absmax, as in training.
"""

import gzip
import os
import sys
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
import transformers
from safetensors.torch import save_file

FASHION_MNIST = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
DTYPES = {
    "float32": torch.float32,
    "bfloat16": torch.bfloat16,
    "float16": torch.float16,
    "float8_e4m3": torch.float8_e4m3fn,
    "float8_e5m2": torch.float8_e5m2,
    "int8": torch.int8,
}


def gpt2() -> Any:
    """The batch is 4 × 128 tokens of Python's manual."""
    name = "openai-community/gpt2"
    model = transformers.GPT2LMHeadModel.from_pretrained(name).train()
    text = topics["execmodel"][:3000]
    tokens = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids[0, :512].view(4, 128)
    model(tokens, labels=tokens).loss.backward()
    return model


def resnet50() -> Any:
    """The batch is 8 pictures of Fashion-MNIST, enlarged to 224 × 224."""
    model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50").train()

    def first(count: int, name: str, header: int) -> Any:
        with gzip.open(FASHION_MNIST / name) as file:
            return torch.tensor(list(file.read(header + count)[header:]))

    pixels = first(8 * 28 * 28, "t10k-images-idx3-ubyte.gz", 16).view(8, 1, 28, 28) / 64 - 2
    pictures = torch.nn.functional.interpolate(pixels, size=224, mode="bilinear").expand(-1, 3, -1, -1)
    model(pictures, labels=first(8, "t10k-labels-idx1-ubyte.gz", 8)).loss.backward()
    return model


def convert(tensor: Any, dtype: Any) -> Any:
    if dtype.itemsize > 1:
        return tensor.to(dtype)
    unit = tensor / tensor.abs().max().clamp(min=1e-30)
    return (unit * 127).round().to(dtype) if dtype == torch.int8 else (unit * torch.finfo(dtype).max).to(dtype)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(1)
    for load in (gpt2, resnet50):
        parameters = dict(load().named_parameters())
        for kind, field in {"weights": "data", "gradients": "grad"}.items():
            for name, dtype in DTYPES.items():
                tensors = {key: convert(getattr(value, field), dtype).contiguous() for key, value in parameters.items()}
                save_file(tensors, folder / f"{load.__name__}-{kind}-{name}.safetensors")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
