"""The samples in the README and the manual."""

import re
import subprocess
import sys

import pytest
from helpers import BIN, INCLUDES, ROOT, run
from PIL import Image

# The tutorials are whole programs, which test_tutorials.py runs.
PAGES = [ROOT / "README.md", *sorted(page for page in ROOT.glob("docs/*.md") if not page.match("tutorial-*"))]

# What the C++ samples take for granted.
SETTING = """
#include <algorithm>
#include <iostream>
#include <spotter/distributed.hpp>
#include <spotter/extensions.hpp>
#include <spotter/interop.hpp>
#include <spotter/nn.hpp>
#include <spotter/reporters.hpp>
#include <spotter/statistics.hpp>
#include <spotter/training.hpp>
using namespace spotter;
extern Device device;
extern Trainer trainer;
extern nn::Sequential model;
extern nn::Dataset train, test;
extern float *weights, *gradients;
double forward_and_backward();
void update_weights();
extern void* my_cuda_stream;
"""
LIBTORCH_SETTING = """
extern torch::nn::Module net;
extern torch::optim::SGD optimizer;
torch::Tensor compute_loss();
"""
# And those for PyTorch.
PYTORCH_SETTING = """
import torch
model = torch.nn.Sequential(torch.nn.Linear(4, 3))
optimizer = torch.optim.AdamW(model.parameters())
loader = [(torch.randn(8, 4), torch.randint(3, (8,))) for _ in range(20)]
"""
PYTORCH_PAGES = [ROOT / "README.md", ROOT / "docs" / "python.md"]


def samples(language, pages=PAGES):
    return [code for page in pages for code in re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


@pytest.fixture(scope="module")
def real_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    run("fashion_mnist", "--device", "cpu", "--limit", 500, "--out", folder)
    return folder


@pytest.mark.parametrize("with_libtorch", [False, True])
def test_the_cpp_samples_compile(with_libtorch):
    chosen = [code for code in samples("cpp") if ("torch::" in code) == with_libtorch]
    assert len(chosen) > 1
    source, flags = SETTING, INCLUDES
    if with_libtorch:
        found = re.search(r"Torch_DIR:\w+=(.*)/share/cmake/Torch", (BIN.parent / "CMakeCache.txt").read_text())
        if not found:
            pytest.skip("This build has no LibTorch.")
        source = "#include <spotter/libtorch.hpp>" + SETTING + LIBTORCH_SETTING
        flags = [*flags, f"-I{found[1]}/include", f"-I{found[1]}/include/torch/csrc/api/include"]
    # An #include in a sample does nothing, since the setting has it already.
    source += "".join(f"void sample{index}() {{\n{code}}}\n" for index, code in enumerate(chosen))
    subprocess.run(["c++", "-std=c++20", "-fsyntax-only", *flags, "-xc++", "-"], input=source, text=True, check=True)


@pytest.mark.parametrize("code", samples("python", [page for page in PAGES if page not in PYTORCH_PAGES]))
def test_a_python_recipe_runs(real_run, code):
    subprocess.run([sys.executable, "-c", code], cwd=real_run, check=True)


@pytest.mark.parametrize("page", PYTORCH_PAGES)
def test_the_pytorch_samples_run(tmp_path, page):
    code = PYTORCH_SETTING + "".join(samples("python", [page]))
    subprocess.run([sys.executable, "-W", "error:spotter", "-c", code], cwd=tmp_path, check=True)
    assert "grad" in run("spotter", "show", tmp_path / "runs" / "a" / "report.h5")


def test_the_plotting_example_draws(real_run):
    subprocess.run(
        [sys.executable, ROOT / "examples" / "plot_run.py", "report.h5", "run.png"], cwd=real_run, check=True
    )
    assert len(Image.open(real_run / "run.png").getcolors(1 << 20)) > 100
