"""What the reporters write, read by the tools that it is meant for."""

import io
import re
import shutil
from xml.etree import ElementTree

import h5py
import numpy as np
import xarray
from helpers import contents, run
from PIL import Image
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

SVG = "{http://www.w3.org/2000/svg}"
GRID = [[0] * 7, [0, 0, 85, 0, 255, 85, 0], [0, 170, 255, 0, 85, 0, 0], [0] * 7]


def test_a_resumed_run_equals_an_unbroken_one(sample, tmp_path):
    run("every_reporter", tmp_path, 3000)
    assert contents(tmp_path / "report.h5") == contents(sample / "report.h5")
    for name in ["loss.svg", "statistics.svg"]:
        assert (tmp_path / name).read_text() == (sample / name).read_text()
    with h5py.File(sample / "report.previous.h5") as uncut:
        assert uncut["main/iteration"][-1] == 1700


def test_xarray_names_every_axis(sample):
    tree = xarray.open_datatree(sample / "report.h5")
    assert tree["parameters/data/histogram"].dims == ("iteration", "parameter", "bin")
    assert tree["parameters/data/exponents"].sel(parameter="l1/W", iteration=100, exponent=1) == 2
    assert tree["arrays/main/samples/value"].dims == ("iteration", "dim_0", "dim_1", "dim_2")


def test_a_cell_that_was_not_reported_has_its_own_mark(sample):
    with h5py.File(sample / "report.h5") as report:
        assert report["parameters/grad/nans"][0].tolist() == [1, -1, 0]
        assert report["parameters/grad/l2"][0].view(np.uint64)[1] == 0x7FF80000000007A2
        assert (
            np.isnan(report["main/loss"][1499]) and report["main/loss"][:].view(np.uint64)[1499] != 0x7FF80000000007A2
        )


def test_images_are_in_the_report_and_in_png_files(sample):
    with h5py.File(sample / "report.h5") as report:
        assert report["arrays/main/samples/value"].dtype == np.uint8
        assert report["arrays/main/samples/value"][-1, :, :, 0].tolist() == GRID
    assert np.asarray(Image.open(sample / "images" / "main" / "samples_iter_3000.png")).tolist() == GRID


def test_tensorboard_reads_each_step_once_after_a_resume(sample):
    events = EventAccumulator(
        str(sample / "events"), size_guidance={"scalars": 0, "histograms": 0, "images": 0}
    ).Reload()
    losses = events.Scalars("main/loss")
    assert [event.step for event in losses] == list(range(1, 3001))
    assert losses[3].value == 0.25
    assert events.Scalars("parameters/data/percentiles/l1/W/50")[0].value == 2.5

    histograms = events.Histograms("parameters/data/histogram/l1/W")
    assert [event.step for event in histograms] == list(range(100, 3001, 100))
    first = histograms[0].histogram_value
    assert (first.min, first.max, first.num, first.sum, first.bucket_limit, first.bucket) == (
        1,
        4,
        4,
        10,
        [2, 3, 4],
        [1, 1, 2],
    )

    images = events.Images("main/samples")
    assert [event.step for event in images] == list(range(500, 3001, 500))
    assert np.asarray(Image.open(io.BytesIO(images[-1].encoded_image_string))).tolist() == GRID


def test_a_plot_is_thinned_but_keeps_its_spike_and_its_gap(sample):
    plot = ElementTree.parse(sample / "loss.svg")
    texts = {text.text: float(text.get("y")) - 4 for text in plot.iter(f"{SVG}text")}
    assert {"a < b", "loss", "iteration", "1000", "0.001", "10"} <= texts.keys()
    assert any("<b>" in text and "\x1b" not in text for text in texts)

    pieces = [
        np.array(re.findall(r"[\d.]+", line.get("points")), float).reshape(-1, 2)
        for line in plot.iter(f"{SVG}polyline")
    ]
    assert len(pieces) == 2
    assert sum(map(len, pieces)) < 1100
    decade = texts["1"] - texts["10"]
    assert abs(pieces[0][:, 1].min() - (texts["1"] - np.log10(50) * decade)) < 0.3


def test_the_statistics_plot_has_a_fan_for_each_tensor(sample):
    plot = ElementTree.parse(sample / "statistics.svg")
    titles = [text.text for text in plot.iter(f"{SVG}text") if text.get("font-weight")]
    assert len(titles) == 5 and "l1/W: grad" in titles
    assert len(list(plot.iter(f"{SVG}polygon"))) == 5 * 3
    assert not list(plot.iter(f"{SVG}img"))


def test_xarray_reads_a_count_that_was_not_reported_as_nan(sample):
    counts = xarray.open_dataset(sample / "report.h5", group="parameters/grad")["nonzeros"]
    assert np.array_equal(counts[0], [2, np.nan, 4], equal_nan=True)


def test_a_resume_marks_the_gaps_of_counts_that_had_no_mark(sample, tmp_path):
    for name in ["report.h5", "snapshot_iter_3000.h5"]:
        shutil.copy(sample / name, tmp_path)
    with h5py.File(tmp_path / "report.h5", "a") as report:
        del report["parameters/grad/nonzeros"].attrs["_FillValue"]
    run("every_reporter", tmp_path, 3001)
    assert np.isnan(xarray.open_dataset(tmp_path / "report.h5", group="parameters/grad")["nonzeros"][0, 1])


def test_a_tensorboard_that_stays_open_drops_the_steps_that_a_resume_cuts(tmp_path):
    run("every_reporter", tmp_path, 1035)
    events = plugin_event_accumulator.EventAccumulator(str(tmp_path / "events"), size_guidance={"tensors": 0})
    assert len(events.Reload().Tensors("main/loss")) == 1035
    run("every_reporter", tmp_path, 1040)
    assert [event.step for event in events.Reload().Tensors("main/loss")] == list(range(1, 1041))


def test_hdf5_finds_each_scale_attached_at_both_ends(tmp_path):
    run("short_run", tmp_path)
    with h5py.File(tmp_path / "report.h5") as report:
        for key in ["main/loss", "main/late", "table/x", "table/count", "arrays/main/picture/value"]:
            for index, dimension in enumerate(report[key].dims):
                assert h5py.h5ds.is_attached(report[key].id, dimension[0].id, index), key
