"""Trains a small character GPT and watches it with Spotter: python examples/pytorch_gpt --help."""

from settings import parse
from text import Text
from train import train

settings = parse()
text = Text(settings.text, settings.context)
model = train(text, settings)
sample = text.decode(model.write(text.held_out(1)[0].to(settings.device), 200))
print("\nThe model writes:\n" + "".join(one if one.isprintable() or one == "\n" else " " for one in sample))
print(f"\nTo see the report:\n  spotter show {settings.out / 'report.h5'}")
