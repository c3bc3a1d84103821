"""Small PyTorch models and loops, and a comparison of a report with NumPy on the tensors that a loop really had."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import h5py
import numpy as np
import torch
from torch import nn

PERCENTILES = [0.13, 2.28, 15.87, 50, 84.13, 97.72, 99.87]


def network(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(6, 33), nn.ReLU(), nn.Linear(33, 9), nn.Tanh(), nn.Linear(9, 1))


def batch(seed, rows=16):
    return torch.randn(rows, 6, generator=torch.Generator().manual_seed(seed))


def loss_of(model, seed):
    inputs = batch(seed).to(next(model.parameters()).dtype)
    return (model(inputs) - inputs[:, :1]).square().mean()


def numbers(tensor):
    return tensor.detach().to_dense().double().numpy().copy()


def weights(model):
    return {name: numbers(one) for name, one in model.named_parameters()}


def gradients(model, scale=1):
    return {name: numbers(one.grad) / scale for name, one in model.named_parameters() if one.grad is not None}


def train(model, optimizer, run, steps):
    for step in steps:
        loss = loss_of(model, step)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        run.step(loss=loss)


def read(folder, key):
    with h5py.File(Path(folder) / "report.h5") as report:
        return report[key].asstr()[...] if report[key].dtype == object else report[key][...]


def table(folder, key):
    """{iteration: {name: cell}} of a table such as "parameters/grad/mean"."""
    with h5py.File(Path(folder) / "report.h5") as report:
        values = report[key]
        iterations, names = values.dims[0][0][...].tolist(), values.dims[1][0].asstr()[...]
        return {at: dict(zip(names, row, strict=True)) for at, row in zip(iterations, values[...], strict=True)}


def assert_reported(folder, group, truth, rtol=1e-6, but=None):
    """`truth` is {iteration: {name: array}}. The group must have those iterations, and values for no other name."""
    expected = {"mean": np.mean, "std": np.std, "min": np.min, "max": np.max, "l2": np.linalg.norm}
    expected["nonzeros"] = np.count_nonzero
    expected["percentiles"] = lambda values: np.percentile(values, PERCENTILES)
    expected.pop(but, None)
    for statistic, function in expected.items():
        reported = table(folder, f"{group}/{statistic}")
        assert list(reported) == list(truth)
        for at, tensors in truth.items():
            if statistic == "mean":
                assert {name for name, cell in reported[at].items() if not np.isnan(cell)} == set(tensors), at
            for name, values in tensors.items():
                slack = rtol * np.abs(values).max()
                where = f"{statistic} of {name} at {at}"
                np.testing.assert_allclose(reported[at][name], function(values.ravel()), rtol, slack, err_msg=where)


def assert_channels(folder, group, truth, axis):
    """As assert_reported, for the summaries of the slices along `axis`."""
    names = ["channel_absmax_ratio", "channel_absmax_index", "channel_rms_ratio", "channel_rms_index", "dead_channels"]
    reported = [table(folder, f"{group}/{name}") for name in names]
    for at, tensors in truth.items():
        for name, values in tensors.items():
            rows = np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)
            absmax, rms = np.abs(rows).max(1), np.sqrt(np.square(rows).mean(1))
            with np.errstate(all="ignore"):
                ratios = [one.max() / np.median(one) for one in (absmax, rms)]
            expected = [ratios[0], absmax.argmax(), ratios[1], rms.argmax(), np.mean(absmax == 0)]
            np.testing.assert_allclose([one[at][name] for one in reported], expected, 1e-6, err_msg=f"{name} at {at}")


def script(folder, code, *arguments):
    """Runs code in a new interpreter that has this module's names."""
    path = Path(folder) / "script.py"
    path.write_text("import sys, spotter.torch\nfrom loops import *\n" + textwrap.dedent(code))
    places = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    return subprocess.run(
        [sys.executable, path, *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": places},
        capture_output=True,
        text=True,
        timeout=300,
    )
