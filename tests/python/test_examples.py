"""The worked examples, run as their readers would."""

import re
import subprocess
import sys
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
from helpers import BIN, ROOT, column, contents, refusal, run
from PIL import Image

SMALL_GAN = ["--batch-size", 2, "--limit", 8]


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    path = tmp_path_factory.mktemp("wine") / "wine.h5"
    subprocess.run([sys.executable, ROOT / "examples" / "tabular" / "wine.py", path], check=True)
    return path


def rewritten(wine, path, change, **storage):
    with h5py.File(wine) as source, h5py.File(path, "w") as file:
        for name, values in change(source["x"][...], source["t"][...]).items():
            file.create_dataset(name, data=values, **storage)
    return path


def test_linear_regression_finds_the_line_and_plots_it(tmp_path):
    printed = run("linear_regression", "--device", "cpu", "--out", tmp_path)
    slope, intercept = map(float, re.search(r"y = (\S+) x \+ (\S+)", printed).groups())
    assert (slope, intercept) == pytest.approx((0.3, 0.9), abs=0.01)
    plot = ElementTree.parse(tmp_path / "predictions.svg")
    assert len(plot.findall("{*}circle")) == 40 + 10 + 2
    assert len(plot.find("{*}polyline").get("points").split()) == 10


def test_the_qp_layer_learns_its_constraints(tmp_path):
    run("qp_layer", "--device", "cpu", "--out", tmp_path)
    loss = column(tmp_path, "validation/loss")
    assert loss[-1] < loss[0] / 10


def test_the_gan_resumes_exactly_and_keeps_its_samples(tmp_path):
    flags = ["--device", "cpu", *SMALL_GAN, "--sample-every", 2]
    run("gan", *flags, "--iterations", 5, "--out", tmp_path / "whole")
    run("gan", *flags, "--iterations", 2, "--out", tmp_path / "parts")
    assert "resumed at iteration 2" in run("gan", *flags, "--iterations", 5, "--out", tmp_path / "parts", "--resume")
    assert contents(tmp_path / "whole" / "report.h5") == contents(tmp_path / "parts" / "report.h5")
    assert list(column(tmp_path / "whole", "arrays/samples/grid/iteration")) == [2, 4, 5]
    picture = np.asarray(Image.open(tmp_path / "whole" / "samples" / "grid_iter_5.png"))
    assert (picture == column(tmp_path / "whole", "arrays/samples/grid/value")[-1].squeeze()).all()


def test_tabular_classifies_wine_and_keeps_the_best_model(wine, tmp_path):
    printed = run("tabular", "--device", "cpu", "--data", wine, "--out", tmp_path)
    accuracy = float(re.search(r"best model: (\S+)", printed)[1])
    assert accuracy >= 0.9
    best = column(tmp_path, "validation/loss").argmin()
    assert accuracy == pytest.approx(column(tmp_path, "validation/accuracy")[best], abs=1e-5)
    assert [path.name for path in tmp_path.glob("best*")] == [
        f"best_iter_{column(tmp_path, 'validation/iteration')[best]}.h5"
    ]
    assert column(tmp_path, "main/epoch")[-1] < 400
    assert float(re.search(r"inference_time: (\S+)", printed)[1]) > 0


@pytest.mark.parametrize(
    ("change", "storage"),
    [
        (lambda x, t: {"x": x.astype("f4"), "t": t.astype("u1")}, {"compression": "gzip", "shuffle": True}),
        (lambda x, t: {"x": x.astype(">f8"), "t": (t + 1).astype("i2")}, {"compression": "lzf"}),
        (lambda x, t: {"x": x, "t": t}, {"compression": "lzf", "scaleoffset": 8}),
        (lambda x, t: {"x": np.asfortranarray(x), "t": t[:, None].astype("f4") * 10 - 1}, {"fletcher32": True}),
    ],
)
def test_tabular_reads_the_same_however_it_was_saved(wine, tmp_path, change, storage):
    for name, data in [("plain", wine), ("other", rewritten(wine, tmp_path / "other.h5", change, **storage))]:
        run("tabular", "--device", "cpu", "--data", data, "--iterations", 10, "--out", tmp_path / name)
    assert contents(tmp_path / "plain" / "report.h5") == contents(tmp_path / "other" / "report.h5")


def test_tabular_takes_booleans_and_a_constant_feature(wine, tmp_path):
    data = rewritten(wine, tmp_path / "data.h5", lambda x, t: {"x": np.c_[x, np.full(len(x), 0.1)], "t": t == 0})
    run("tabular", "--device", "cpu", "--data", data, "--out", tmp_path)
    assert column(tmp_path, "validation/accuracy")[-1] >= 0.9


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x, t: {"x": np.where(x == x[5, 12], np.nan, x), "t": t}, "a NaN in row 5, column 12"),
        (lambda x, t: {"x": x, "t": t[1:]}, 'has 177 rows but "x" has 178'),
        (lambda x, t: {"x": x, "y": t}, '"t" is missing. The file has "x", "y"'),
        (lambda x, t: {"x": x, "t": t.astype("S1")}, "holds text"),
        (lambda x, t: {"x": x, "t": t / 2}, "0.5 is not a whole number"),
        (lambda x, t: {"x": x, "t": np.eye(3)[t]}, "argmax"),
        (lambda x, t: {"x": x[:0], "t": t[:0]}, "has no examples"),
    ],
)
def test_tabular_names_what_is_wrong_with_a_file(wine, tmp_path, change, cause):
    assert cause in refusal("tabular", "--data", rewritten(wine, tmp_path / "bad.h5", change), "--out", tmp_path)


def alternating(path, x_of, **attributes):
    """200 examples whose labels alternate."""
    t = np.arange(200) % 2
    with h5py.File(path, "w") as file:
        file["x"], file["t"] = x_of(t), t
        for name, values in attributes.items():
            file[name].attrs.update(values)
    return path


@pytest.mark.parametrize(
    ("mark", "dtype", "attributes"),
    [
        (-9999, "f8", {"_FillValue": np.array([-9999.0])}),
        (-9999, "i2", {"_FillValue": np.int16(-9999)}),
        (1e20, "f4", {"missing_value": 1e20}),
        (255, "u1", {"valid_max": 100}),
        (9.969209968386869e36, "f4", {}),
    ],
)
def test_tabular_refuses_cells_that_are_marked_as_missing(tmp_path, mark, dtype, attributes):
    data = alternating(
        tmp_path / "x.h5", lambda t: np.where(np.arange(200) % 20 == 3, mark, 10 * t).astype(dtype), x=attributes
    )
    assert re.search("a missing value .* in row 3, column 0", refusal("tabular", "--data", data, "--out", tmp_path))


def test_tabular_refuses_a_missing_label(tmp_path):
    data = alternating(tmp_path / "x.h5", lambda t: 10 * t, t={"_FillValue": 1})
    assert '"t" has a missing value' in refusal("tabular", "--data", data, "--out", tmp_path)


@pytest.mark.parametrize(("base", "step"), [(1.7e9, 10), (1_700_000_000, 10), (-1_700 * 10**15, 10), (48.0, 1e-7)])
def test_tabular_keeps_small_differences_of_large_numbers(tmp_path, base, step):
    data = alternating(tmp_path / "x.h5", lambda t: base + step * t, x={"_FillValue": -9999})
    printed = run("tabular", "--device", "cpu", "--data", data, "--epochs", 10, "--out", tmp_path)
    assert "best model: 1\n" in printed
    assert float(re.search(r"column 0 less (\S+)", printed)[1]) == pytest.approx(base + step / 2, rel=1e-15)


@pytest.mark.cuda
@pytest.mark.parametrize("example", ["linear_regression", "qp_layer", "tabular", "gan"])
def test_the_devices_agree(example, wine, tmp_path):
    flags = {"tabular": ["--data", wine], "gan": SMALL_GAN}.get(example, [])
    for device in ["cpu", "cuda"]:
        run(
            example,
            *flags,
            "--iterations",
            2 if example == "gan" else 10,
            "--device",
            device,
            "--out",
            tmp_path / device,
        )
    assert column(tmp_path / "cuda", "main/loss") == pytest.approx(column(tmp_path / "cpu", "main/loss"), abs=1e-3)


@pytest.mark.cuda
def test_raw_cuda_learns(tmp_path):
    run("raw_cuda", "--out", tmp_path)
    loss = column(tmp_path, "main/loss")
    assert loss[-1] < loss[0] / 10
    assert np.isfinite(column(tmp_path, "parameters/grad/percentiles")).all()


@pytest.mark.skipif(not (BIN / "torch_convnet").exists(), reason="built without LibTorch")
def test_torch_convnet_resumes_exactly(tmp_path):
    flags = ["--device", "cpu", "--limit", 200, "--batch-size", 16, "--iterations", 6, "--snapshot-every", 4]
    run("torch_convnet", *flags, "--out", tmp_path)
    whole = contents(tmp_path / "report.h5")
    (tmp_path / "snapshot_iter_6_stop.h5").unlink()
    run("torch_convnet", *flags, "--out", tmp_path, "--resume")
    with h5py.File(tmp_path / "report.h5") as report:
        assert report.attrs["resumed_at"] == 4
        assert contents(report) == whole
