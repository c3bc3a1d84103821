"""The `spotter` command, which is the C++ program inside the package."""

import os
import signal
import sys
from pathlib import Path


def path() -> Path:
    return Path(__file__).parent / "bin" / "spotter"


def main() -> None:
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(path(), ["spotter", *sys.argv[1:]])
