"""Fine-tunes a pretrained language model on a text file with Transformers' Trainer, and watches every layer.

python examples/fine_tune.py book.txt --out runs/book
spotter show runs/book/report.h5
"""

import argparse
from pathlib import Path
from typing import Any

import transformers

from spotter.transformers import SpotterCallback

LENGTH = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("text", type=Path)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on Hugging Face, or a folder")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--out", default="result/fine-tune")
    parser.add_argument("--resume", action="store_true", help="from the last checkpoint in --out")
    options = parser.parse_args()

    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(options.model)
    tokens = tokenizer(options.text.read_text("utf-8-sig", errors="replace"), verbose=False).input_ids
    pieces = [tokens[start : start + LENGTH] for start in range(0, len(tokens) - LENGTH + 1, LENGTH)]
    if not pieces:
        parser.error(f"{options.text} has {len(tokens)} tokens. Pass a text of at least {LENGTH}.")

    trainer = transformers.Trainer(
        transformers.AutoModelForCausalLM.from_pretrained(options.model),
        transformers.TrainingArguments(
            options.out, max_steps=options.steps, per_device_train_batch_size=4, logging_steps=1, save_steps=25
        ),
        train_dataset=[{"input_ids": piece, "labels": piece} for piece in pieces],
        callbacks=[SpotterCallback(options.out, update=True, activations="*.mlp")],
    )
    trainer.train(resume_from_checkpoint=options.resume)
    print(f"Now try: spotter show {options.out}/report.h5")


if __name__ == "__main__":
    main()
