"""A text as batches of character numbers."""

from pathlib import Path
from pydoc_data.topics import topics

import torch
from torch import Tensor


class Text:
    """The last tenth is held out. Without a file, the text is Python's language reference, which Python ships."""

    def __init__(self, file: Path | None, context: int) -> None:
        text = file.read_text(errors="replace") if file else "\n".join(topics.values())
        if len(text) < 20 * context:
            raise SystemExit(f"{file} has only {len(text)} characters. Pass a text of {20 * context} or more.")
        self.characters = sorted(set(text))
        number_of = {character: number for number, character in enumerate(self.characters)}
        numbers = torch.tensor([number_of[character] for character in text])
        # Each row is a stretch of the text: the inputs, and one more character for the last target.
        split = len(text) * 9 // 10
        self._training = numbers[:split].unfold(0, context + 1, 1)
        self._held_out = numbers[split:].unfold(0, context + 1, 1)

    def batch(self, size: int) -> Tensor:
        return self._training[torch.randint(len(self._training), (size,))]

    def held_out(self, size: int) -> Tensor:
        return self._held_out[torch.linspace(0, len(self._held_out) - 1, size, dtype=torch.float64).long()]

    def garbage(self, size: int) -> Tensor:
        """As from a damaged file: the rarest character over and over."""
        rarest = self._training[:, 0].bincount(minlength=len(self.characters)).argmin()
        return rarest.expand(size, self._training.shape[1])

    def decode(self, numbers: Tensor) -> str:
        return "".join(self.characters[number] for number in numbers.tolist())
