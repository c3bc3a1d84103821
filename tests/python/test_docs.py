"""The samples in the README and the manual."""

import re
import subprocess
import sys

import pytest
from helpers import ROOT, run
from PIL import Image

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# What the C++ samples take for granted.
SETTING = """
#include <algorithm>
#include <iostream>
#include <spotter/extensions.hpp>
#include <spotter/nn.hpp>
#include <spotter/reporters.hpp>
#include <spotter/training.hpp>
using namespace spotter;
extern Device device;
extern Trainer trainer;
extern nn::Sequential model;
extern nn::Dataset train, test;
extern float *weights, *gradients;
double forward_and_backward();
void update_weights();
"""


def samples(language):
    return [code for page in PAGES for code in re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


@pytest.fixture(scope="module")
def real_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    run("fashion_mnist", "--device", "cpu", "--limit", 500, "--out", folder)
    return folder


def test_the_cpp_samples_compile():
    assert len(samples("cpp")) > 10
    source = SETTING + "".join(f"void sample{index}() {{\n{code}}}\n" for index, code in enumerate(samples("cpp")))
    includes = [f"-I{ROOT / module / 'include'}" for module in ["core", "extensions", "reporters"]]
    subprocess.run(["c++", "-std=c++20", "-fsyntax-only", *includes, "-xc++", "-"], input=source, text=True, check=True)


@pytest.mark.parametrize("code", samples("python"))
def test_a_python_recipe_runs(real_run, code):
    subprocess.run([sys.executable, "-c", code], cwd=real_run, check=True)


def test_the_plotting_example_draws(real_run):
    subprocess.run([sys.executable, ROOT / "examples" / "plot_run.py", "report.h5", "run.png"], cwd=real_run, check=True)
    assert len(Image.open(real_run / "run.png").getcolors(1 << 20)) > 100


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
