"""The tutorials, followed as a reader would: save each file, make each change, run each command."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import BIN, ROOT

BLOCK = re.compile(r"(.*?)^```(\w+)\n(.*?)^```\n", re.DOTALL | re.MULTILINE)
FILE_NAME = re.compile(r"`([\w.]+)`:\s*$")


def apply_change(file, diff):
    before, after = ("".join(line[1:] for line in diff.splitlines(True) if line[0] != other) for other in "+-")
    assert file.read_text().count(before) == 1, before
    file.write_text(file.read_text().replace(before, after))


def words(text):
    """Numbers and sparklines differ between machines, and with them the widths of columns."""
    return " ".join(re.sub(r"-?\d[\d.,]*(e[-+]\d+)?|[▁-█]+", " # ", text).split())


def expect_output(shown, printed):
    """A line of three dots stands for any output, and the page may wrap long lines."""
    pattern = ".*".join(re.escape(words(part)) for part in re.split(r"(?m)^\.\.\.$", shown))
    assert re.fullmatch(pattern, words(printed)), f"The page shows:\n{shown}\nThe command printed:\n{printed}"


def follow(page, folder, environment):
    """Code goes into the file that the text last named. `sh` blocks install things, and are left out."""
    file = None
    for prose, language, code in BLOCK.findall((ROOT / "docs" / page).read_text()):
        if named := FILE_NAME.search(prose):
            file = folder / named[1]
        if language == "diff":
            apply_change(file, code)
        elif language == "console":
            for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", code):
                done = subprocess.run(
                    command, shell=True, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
                )
                assert done.returncode == 0, done.stdout.decode()
                expect_output(shown, done.stdout.decode())
        elif language != "sh":
            file.write_text(code)


def with_programs(*folders):
    return os.environ | {"PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"]])}


def test_the_python_tutorial(tmp_path):
    follow("tutorial-python.md", tmp_path, with_programs(Path(sys.executable).parent, BIN))
    assert "gradients-not-cleared" in (tmp_path / "runs.html").read_text()


def test_the_cpp_tutorial(tmp_path, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    subprocess.run(["cmake", "--install", BIN.parent, "--prefix", home / "spotter"], check=True)
    follow("tutorial-cpp.md", tmp_path, with_programs(home / "spotter" / "bin") | {"HOME": str(home)})
    assert "unscaled-input" in (tmp_path / "runs.html").read_text()


@pytest.mark.parametrize("printed", ["loss 0.5 ▁▂\n", "loss nan ▁▂\nend\n", "a finding\nloss 0.5 ▁▂\nend\n"])
def test_other_output_than_the_page_shows_is_noticed(printed):
    expect_output("loss 0.25 █▁\n...\nend\n", "loss 1e-03 ▁▂\nmore\nend\n")
    with pytest.raises(AssertionError):
        expect_output("loss 0.25 █▁\n...\nend\n", printed)
