"""`spotter show` and `export`, and what all viewers refuse."""

import io
import json
import os
import re
import shutil
import subprocess

import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import BIN, attempt, refusal, run
from transformer_report import tensor_names, transformer_columns, write_report

MARKUP = "</script><img src=x onerror=alert(1)>"
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def test_show_has_the_run_its_metrics_and_each_layer(sample):
    text = run("spotter", "show", sample / "report.h5")
    lines = {line.split()[0]: line for line in text.splitlines() if line}
    assert "iteration 3000, epoch 6.00" in text
    assert "█" in lines["main/loss"] and "!" in lines["main/loss"] and "0.0003333 at 3000" in lines["main/loss"]
    assert "0.9667 at 3000" in lines["validation/accuracy"]
    assert lines["l1/W"].split()[2:] == ["4", "2.5", "1.118", "4", "0", "5", "4", "1", "1"]
    assert not CONTROLS.search(text)


def listed(text):
    """The names in the table of parameters."""
    table = text.split("parameters at iteration")[1].splitlines()[2:]
    return [line.split()[0] for line in table if not line.startswith("...")]


def test_show_filters_sorts_and_cuts_its_tables(tmp_path):
    columns, names = transformer_columns(12, 5), tensor_names(12)
    columns["parameters/update/l2"][-1, names.index("blocks.3.mlp.fc2.bias")] = np.nan
    report = write_report(tmp_path / "report.h5", columns)
    assert listed(run("spotter", "show", report)) == names
    text = run("spotter", "show", report, "--include", "*.mlp.*", "--sort", "update/ratio", "--rows", 6)
    ratios = pd.Series(columns["parameters/update/l2"][-1] / columns["parameters/data/l2"][-1], names)
    assert listed(text) == list(ratios.filter(like=".mlp.").sort_values(ascending=False, na_position="first").index[:6])
    assert "... and 42 more" in text
    text = run("spotter", "show", report, "--include", "*.ln_1.bias", "--include", "head*", "--sort", "name")
    assert listed(text) == [*(f"blocks.{block}.ln_1.bias" for block in range(12)), "head.weight"]
    assert "grad/l2" in refusal("spotter", "show", report, "--sort", "largest")
    assert "No tensor matches" in refusal("spotter", "show", report, "--include", "mlp")


def test_show_gives_a_terminal_20_rows_of_a_large_table(tmp_path):
    report = write_report(tmp_path / "report.h5", transformer_columns(12, 5))
    reader, terminal = os.openpty()
    with subprocess.Popen([BIN / "spotter", "show", report], stdout=terminal), open(reader) as screen:
        assert next(line for line in screen if line.startswith("...")) == "... and 126 more. --rows 0 lists all.\n"
    os.close(terminal)


def test_show_leads_with_grouped_findings_and_what_stands_out_and_marks_the_frozen(tmp_path):
    columns, names = transformer_columns(12, 5), tensor_names(12)
    assert "stands out" not in run("spotter", "show", write_report(tmp_path / "report.h5", columns))
    columns["parameters/grad/l2"][:, [20, 30]] *= [10, 0.001]
    columns["parameters/data/nans"][-1, 40] = 2
    columns["parameters/frozen"] = np.zeros((5, len(names)), int)
    columns["parameters/frozen"][:, 0] = 1
    findings = [("lost-updates", name, 3) for name in names[:46]]
    text = run("spotter", "show", write_report(tmp_path / "report.h5", columns, findings))
    assert text.count("lost-updates") == 1 and "lost-updates in 46 tensors" in text
    standouts = text.split("stands out")[1].split("\n\n")[0].splitlines()[1:]
    assert [line.split()[0] for line in standouts] == [names[40], names[30], names[20]]
    assert text.index("stands out") < text.index("main/loss")
    assert re.findall(r"(\S+) \(frozen\)", text) == ["embed.weight"]


def test_the_viewers_say_when_gradients_were_sampled(sample, tmp_path):
    after = "sampled after the update, and so after any clipping"
    assert re.search(f"parameters/grad +{after}\n", run("spotter", "show", sample / "report.h5"))
    report = shutil.copy(sample / "report.h5", tmp_path)
    with h5py.File(report, "r+") as file:
        assert file["parameters/before_update"][()] == 0
        file["parameters/before_update"][()] = 1
    run("spotter", "html", report, "-o", tmp_path / "page.html")
    assert "sampled before the update" in (tmp_path / "page.html").read_text()


def test_show_follows_a_run(tmp_path):
    run("every_reporter", tmp_path, 1000)
    with subprocess.Popen(
        [BIN / "spotter", "show", tmp_path / "report.h5", "--follow"], stdout=subprocess.PIPE, text=True
    ) as viewer:
        try:
            assert "iteration 1000," in viewer.stdout.readline()
            run("every_reporter", tmp_path, 1200)
            assert any("iteration 1200," in line for line in viewer.stdout)
        finally:
            viewer.kill()


@pytest.mark.parametrize("form", ["csv", "json"])
def test_export_gives_each_reported_cell_at_full_precision(sample, form):
    text = run("spotter", "export", sample / "report.h5", "--format", form)
    rows = pd.read_csv(io.StringIO(text), dtype={"value": str}) if form == "csv" else pd.DataFrame(json.loads(text))
    assert list(rows.columns) == ["iteration", "key", "parameter", "coordinate", "value"]
    assert not CONTROLS.search(text)
    with h5py.File(sample / "report.h5") as report:
        assert np.array_equal(rows[rows.key == "main/loss"].value.astype(float), report["main/loss"], equal_nan=True)
    medians = rows.query("key == 'parameters/grad/percentiles' and coordinate == 50 and iteration == 100")
    assert medians.value.astype(float).tolist() == [3, 2.5]
    assert MARKUP in set(rows.parameter)
    assert float(rows[rows.key.str.contains("SUM")].value.iloc[0]) == np.inf
    if form == "csv":
        assert not (rows.key.str.match("[-=+@]") | rows.parameter.fillna("").str.match("[-=+@]")).any()


def test_export_chooses_keys(sample):
    rows = json.loads(
        run("spotter", "export", sample / "report.h5", "--format", "json", "--keys", "val*", "--keys", "*/samples")
    )
    assert {row["key"] for row in rows} == {"validation/accuracy", "main/samples"}
    rows = json.loads(run("spotter", "export", sample / "report.h5", "--format", "json", "--keys", "loss"))
    assert {row["key"] for row in rows} == {"main/loss"}
    assert "No key" in refusal("spotter", "export", sample / "report.h5", "--keys", "accuracy")


@pytest.mark.parametrize("command", [["show"], ["export"], ["html", "-o", "page.html"]])
def test_a_file_that_is_no_report_is_told_apart(sample, tmp_path, command):
    path = tmp_path / "report.h5"

    def error():
        return refusal("spotter", command[0], path, *command[1:], cwd=tmp_path)

    assert "does not exist" in error()
    path.write_text("iteration,loss\n")
    assert "is not an HDF5 file" in error()
    h5py.File(path, "w").close()
    assert "not a Spotter report" in error()
    path.write_bytes((sample / "report.h5").read_bytes()[:50_000])
    assert "is damaged" in error()
    shutil.copy(sample / "report.h5", path)
    with h5py.File(path, "a") as report:
        report.attrs["spotter_format"] = 2
    assert "newer format" in error()
    assert not (tmp_path / "page.html").exists()


def test_a_report_that_was_repacked_and_added_to_reads_and_resumes(sample, tmp_path):
    shutil.copy(sample / "snapshot_iter_2000.h5", tmp_path)
    subprocess.run(["h5repack", "-f", "GZIP=4", sample / "report.h5", tmp_path / "report.h5"], check=True)
    with h5py.File(tmp_path / "report.h5", "a") as report:
        report["notes"] = "mine"
        report["main/short"] = [1, 2]
        report["parameters/grad/words"] = ["a", "b"]
        report["mine/loop"] = report["/"]
        report["main/elsewhere"] = h5py.ExternalLink("missing.h5", "/x")
    expected = run("spotter", "export", sample / "report.h5", "--keys", "[pv]*", "--keys", "main/loss")
    assert run("spotter", "export", tmp_path / "report.h5", "--keys", "[pv]*", "--keys", "main/loss") == expected
    run("every_reporter", tmp_path, 3000)
    assert run("spotter", "export", tmp_path / "report.h5", "--keys", "[pv]*", "--keys", "main/loss") == expected
    with h5py.File(tmp_path / "report.h5") as report:
        assert report["notes"].asstr()[()] == "mine"


@pytest.mark.parametrize("command", ["show", "export", "check"])
def test_a_folder_stands_for_its_report(sample, command):
    by_folder, by_file = (attempt("spotter", command, path) for path in [sample, sample / "report.h5"])
    assert by_folder.returncode == by_file.returncode != 2 and by_folder.stdout == by_file.stdout


def test_html_writes_beside_the_report_by_default(tmp_path):
    report = write_report(tmp_path / "report.h5", transformer_columns(1, 5))
    assert run("spotter", "html", tmp_path) == f"{tmp_path / 'report.html'}\n"
    assert run("spotter", "html", report, "-o", tmp_path / "named.html") == ""
    assert (tmp_path / "report.html").read_text() == (tmp_path / "named.html").read_text()


def test_html_never_replaces_a_report(sample):
    assert "names a report" in refusal("spotter", "html", sample / "report.h5", "-o", sample / "report.previous.h5")


@pytest.mark.parametrize(
    "name",
    ["main/iteration", "main/loss", "parameters/parameter", "parameters/percentile", "arrays/main/samples/value"],
)
@pytest.mark.parametrize("extent", [2**27, 2**36, 2**55])
def test_a_huge_stated_extent_is_refused_by_name(sample, tmp_path, name, extent):
    for file in ["report.h5", "snapshot_iter_3000.h5"]:
        shutil.copy(sample / file, tmp_path)
    with h5py.File(tmp_path / "report.h5", "a") as report:
        report[name].resize(extent, axis=report[name].ndim - 1)
    for command in ["show", "check", "export"]:
        error = refusal("spotter", command, tmp_path / "report.h5")
        assert name.split("/")[-1] in error and "is damaged" in error and str(extent) in error
    assert "is damaged" in attempt("every_reporter", tmp_path, 3001).stderr


def test_a_snapshot_that_states_a_huge_field_gives_way_to_the_one_before_it(sample, tmp_path):
    for file in ["snapshot_iter_2000.h5", "snapshot_iter_3000.h5"]:
        shutil.copy(sample / file, tmp_path)
    with h5py.File(tmp_path / "snapshot_iter_3000.h5", "a") as snapshot:
        snapshot.create_dataset("huge", (2**40,), "f4", chunks=(8,)).attrs.update(type=0, crc32=0)
    result = attempt("every_reporter", tmp_path, 2001)
    assert result.returncode == 0 and '"/huge"' in result.stderr and "Trying the one before it" in result.stderr
