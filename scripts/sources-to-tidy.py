#!/usr/bin/env python3
"""sources-to-tidy.py BUILD: reads the names of changed files, and prints sources that together include them all."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path


def main(build: Path) -> None:
    @functools.cache
    def in_repository(path: str) -> str:
        return os.path.relpath((build / path).resolve())

    compiled = {in_repository(entry["file"]) for entry in json.loads((build / "compile_commands.json").read_text())}
    # Ninja lists what each object file was made from, a paragraph for each.
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    includes = {}
    for paragraph in listing.split("\n\n"):
        files = {in_repository(line.strip()) for line in paragraph.splitlines()[1:]}
        includes.update({source: files for source in files & compiled if source.endswith(".cpp")})

    changed = sys.stdin.read().splitlines()
    chosen = [name for name in changed if name.endswith((".c", ".cpp"))]
    for header in (name for name in changed if name.endswith(".hpp")):
        users = [source for source, files in includes.items() if header in files]
        if users and not set(users) & set(chosen):
            chosen.append(min(users, key=lambda source: len(includes[source])))
    print(*chosen, sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
