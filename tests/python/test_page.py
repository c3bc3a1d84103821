"""The page of `spotter html`, in a browser."""

import contextlib
import re
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import BIN, refusal, run
from playwright.sync_api import expect, sync_playwright
from transformer_report import ABSENT, SIZE, tensor_names, transformer_columns, write_report

import spotter

MARKUP = "</script><img src=x onerror=alert(1)>"
SCREEN = {"width": 1280, "height": 720}
NAMES = tensor_names(25)
FC1 = "blocks.7.mlp.fc1.weight"
FINDINGS = [*(("lost-updates", name, 120) for name in NAMES[:46]), ("gradient-spike", FC1, 150)]
DRAWN = "[...document.querySelectorAll('canvas[role=img]')].filter((canvas) => canvas.width > 0).length"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """It fails the test on an error, a dialog, or a request to a network."""
    surprises = []
    with contextlib.closing(browser.new_page(viewport=SCREEN)) as page:
        for event in ["pageerror", "dialog", "console"]:
            page.on(event, lambda detail: surprises.append(str(detail)))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or surprises.append(request.url))
        yield page
    assert surprises == []


@pytest.fixture(scope="module")
def columns():
    return transformer_columns(25, 200)


@pytest.fixture(scope="module")
def report(tmp_path_factory, columns):
    return write_report(tmp_path_factory.mktemp("runs") / "a" / "report.h5", columns, FINDINGS)


@pytest.fixture(scope="module")
def address(report):
    return page_of(report.parent, report)


def page_of(folder, *arguments):
    run("spotter", "html", *arguments, "-o", folder / "page.html")
    return (folder / "page.html").as_uri()


def chart(page, label):
    return page.get_by_role("img", name=label, exact=True)


def point_at(page, label, iteration, height=0.5):
    """Moves the pointer to an iteration in a chart, and returns the lines of the tip."""
    canvas = chart(page, label)
    canvas.evaluate("(canvas) => canvas.scrollIntoView({ block: 'center' })")
    expect(canvas).not_to_have_attribute("width", "0")
    x = canvas.evaluate("(canvas, iteration) => charts.get(canvas.parentNode).plot.x(iteration)", iteration)
    box = canvas.bounding_box()
    page.mouse.move(box["x"] + max(x, 1), box["y"] + height * box["height"])
    return page.locator("#tip").inner_text().splitlines()


def reading(line):
    name, value = line.rsplit(": ", 1)
    return name, float(value.removeprefix("≈ ").split()[0])


def picture(page, label):
    return chart(page, label).evaluate("(canvas) => canvas.toDataURL()")


def series(page, key, row=0):
    """What the page holds."""
    fields = "first", "last", "mean", "low", "high", "broken"
    script = "([key, row, fields]) => fields.map((field) => [...runs[0].columns.get(key).series(row)[field]])"
    return dict(zip(fields, map(np.array, page.evaluate(script, [key, row, fields])), strict=True))


def test_it_opens_on_findings_loss_and_update_ratio_within_three_screens(page, address):
    page.goto(address)
    assert page.locator("#findings h3").all_inner_texts() == ["lost-updates in 46 tensors", "gradient-spike"]
    expect(chart(page, "main/loss")).to_be_in_viewport()
    expect(chart(page, "Heat map of parameters/update/ratio")).to_be_in_viewport()
    assert "blocks.*.mlp.fc1.weight" in page.locator("#tensors h3").all_inner_texts()
    assert page.evaluate("document.documentElement.scrollHeight") <= 3 * SCREEN["height"]
    expect(chart(page, "experts/load")).to_have_attribute("width", "0")
    assert [reading(line)[0] for line in point_at(page, "experts/load", 9)[1:]] == ["first", "second", "third"]
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_values_under_the_pointer_are_the_report_s(page, address, columns):
    page.goto(address)
    when, line = point_at(page, "main/loss", 60)
    assert when == "iteration 60" and reading(line)[1] == pytest.approx(columns["main/loss"][59], 1e-5)
    for key, expected in {
        "update/ratio (update to weight)": columns["parameters/update/l2"] / columns["parameters/data/l2"],
        "grad/rms": columns["parameters/grad/l2"] / SIZE**0.5,
        "data/percentiles 95": columns["parameters/data/percentiles"][..., 2],
    }.items():
        page.get_by_label("Statistic").select_option(label=key)
        for label in [f"Heat map of parameters/{key.split()[0]}", "blocks.*.mlp.fc1.weight"]:
            when, *lines = point_at(page, label, 101)
            assert when == "iteration 101" and lines
            for name, value in map(reading, lines):
                assert value == pytest.approx(expected[100, NAMES.index(name)], 1e-3)


def test_a_drag_zooms_every_chart_and_a_reload_keeps_the_view(page, address):
    page.goto(address)
    whole = picture(page, "main/loss")
    point_at(page, "Heat map of parameters/update/ratio", 50.5)
    page.mouse.down()
    point_at(page, "Heat map of parameters/update/ratio", 79.5)
    page.mouse.up()
    page.reload()
    expect(page.locator("#unzoom")).to_contain_text("50–80")
    for label in ["blocks.*.ln_1.bias", "experts/load", "main/loss"]:
        assert point_at(page, label, 10)[0] == "iteration 50"
    point_at(page, "main/loss", 60)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(page.locator("#unzoom")).to_be_hidden()
    assert picture(page, "main/loss") == whole


def test_smoothing_and_the_log_axis(page, address, columns):
    page.goto(address)
    plain = picture(page, "main/loss")
    page.get_by_label("Smoothing").fill("0.5")
    smooth = picture(page, "main/loss")
    weights = 0.9 ** np.arange(200)[::-1]
    last = page.evaluate("smoothed(runs[0].columns.get('main/loss').series().mean).at(-1)")
    assert last == pytest.approx(np.average(columns["main/loss"], weights=weights), 1e-5)
    page.get_by_label("Log axis").check()
    assert len({plain, smooth, picture(page, "main/loss")}) == 3
    heights = "(canvas) => [1, 2, 4].map(charts.get(canvas.parentNode).plot.y)"
    assert np.diff(chart(page, "main/loss").evaluate(heights), 2) == pytest.approx(0)


@pytest.mark.parametrize(
    ("pattern", "titles"),
    [
        ("MLP.*.weight", ["blocks.*.mlp.fc1.weight", "blocks.*.mlp.fc2.weight"]),
        ("blocks.[7].mlp.fc1.w | embed", ["embed.weight", FC1]),
        ("[", []),
    ],
)
def test_the_filter_takes_patterns(page, address, pattern, titles):
    page.goto(address)
    page.get_by_label("Filter by name").fill(pattern)
    assert page.locator("#sections h3").all_inner_texts() == titles
    expect(chart(page, "main/loss")).to_be_visible()


def test_a_finding_leads_to_its_tensor_and_iteration(page, address):
    page.goto(address)
    page.get_by_role("link", name=f"{FC1} at iteration 150").click()
    expect(page.locator("#drawer h2")).to_have_text(FC1)
    expect(page.locator("#drawer")).to_contain_text("400 elements · iteration 150 is marked")
    expect(page.locator("#unzoom")).to_contain_text("125–175")
    page.keyboard.press("Escape")
    expect(page.locator("#drawer")).to_be_hidden()
    page.get_by_text("45 more").click()
    expect(page.locator("#findings a")).to_have_count(47)
    name, _ = reading(point_at(page, "Heat map of parameters/update/ratio", 140)[1])
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#drawer h2")).to_have_text(name)


def test_a_tensor_is_overlaid_across_runs_from_where_they_part(page, report, columns, tmp_path):
    changed = columns | {"parameters/grad/l2": columns["parameters/grad/l2"].copy()}
    changed["parameters/grad/l2"][89:, NAMES.index(FC1)] *= 2
    page.goto(page_of(tmp_path, report, write_report(tmp_path / "b" / "report.h5", changed)))
    expect(page.locator(".parting h3")).to_have_text("b parts from a")
    page.get_by_role("link", name=f"{FC1} at iteration 90").click()
    for iteration, ratio in [(89, 1), (90, 2)]:
        values = dict(map(reading, point_at(page, f"{FC1} parameters/grad/rms", iteration)[1:]))
        assert values["b"] / values["a"] == pytest.approx(ratio, 1e-2)


def test_odd_values_come_through_the_packing(page, tmp_path):
    columns = transformer_columns(1, 10)
    odd = [0, -1e-300, 1.7976931348623157e308, np.inf, -np.inf, np.nan, ABSENT, -2.5, 1, 123456]
    columns["main/loss"] = np.array(odd)
    columns["parameters/grad/nans"][4, 3] = 300
    page.goto(page_of(tmp_path, write_report(tmp_path / "report.h5", columns)))
    loss = series(page, "main/loss")
    np.testing.assert_allclose(loss["mean"], odd, 1e-6)
    assert np.flatnonzero(loss["broken"]).tolist() == [3, 4, 5]
    assert point_at(page, "main/loss", 7)[1] == "main/loss: no value"
    assert series(page, "parameters/grad/rms", 3)["mean"][4] == pytest.approx(columns["parameters/grad/l2"][4, 3] / 10)
    page.get_by_label("Statistic").select_option(label="grad/rms")
    assert "NaN or Inf elements: 300" in point_at(page, NAMES[3], 5)[1]


def test_3000_tensors_take_under_10_mb_and_keep_their_extremes(page, tmp_path):
    columns = transformer_columns(250, 80, everything=True)
    columns["parameters/grad/mean"][33, 2000] = 1e6
    page.goto(page_of(tmp_path, write_report(tmp_path / "report.h5", columns)))
    assert (tmp_path / "page.html").stat().st_size < 10e6
    assert page.evaluate(DRAWN) <= 10
    for row in [0, 2000, 3001]:
        held, reported = series(page, "parameters/grad/mean", row), columns["parameters/grad/mean"][:, row]
        assert len(held["first"]) < 80 and [*held["first"], 81] == [1, *(held["last"] + 1)]
        stretches = np.split(reported, held["last"][:-1])
        for field, summary in {"mean": np.mean, "low": np.min, "high": np.max}.items():
            np.testing.assert_allclose(held[field], list(map(summary, stretches)), 2**-8)


def test_names_stay_text_and_images_are_shown(page, sample, tmp_path):
    page.goto(page_of(tmp_path, sample / "report.h5", sample / "report.previous.h5"))
    page.get_by_label("Statistic").select_option(label="data/mean")
    assert page.evaluate("[...document.images].map((image) => image.naturalWidth)") == [7, 7]
    page.get_by_role("link", name=MARKUP).click()
    page.locator("#drawer .more").click()
    expect(page.locator("#drawer h2")).to_have_text(MARKUP)
    expect(chart(page, "parameters/data/histogram")).to_have_count(2)
    for canvas in page.locator("#drawer canvas[role=img]").all():
        canvas.hover()
    assert page.locator("img").count() == 2


def test_include_keeps_only_some_tensors(page, report, tmp_path):
    page.goto(page_of(tmp_path, report, "--include", "*.7.mlp.fc1.w*", "--include", "head.*"))
    assert page.locator("#tensors h3").all_inner_texts() == [FC1, "head.weight"]
    assert "No tensor matches" in refusal("spotter", "html", report, "--include", "mlp", "-o", tmp_path / "none.html")


def test_a_followed_page_takes_in_new_rows_and_keeps_its_view(page, tmp_path):
    report, output = write_report(tmp_path / "report.h5", transformer_columns(25, 20)), tmp_path / "a page#1.html"
    with subprocess.Popen([BIN / "spotter", "html", report, "-o", output, "--follow"], stderr=subprocess.PIPE) as tool:
        try:
            while not output.exists() and tool.poll() is None:
                time.sleep(0.05)
            page.goto(output.as_uri() + "#zoom=[5,15]")
            expect(page.locator("#live")).to_be_visible()
            page.get_by_label("Filter by name").fill("blocks")
            page.evaluate("scrollTo(0, 300)")
            report.unlink()
            assert re.search(rb"does not exist.*stays as it is", tool.stderr.readline())
            write_report(report, transformer_columns(25, 30))
            expect(page.locator("#runs")).to_contain_text("30 iterations")
            expect(page.get_by_label("Filter by name")).to_be_focused()
            expect(page.locator("#unzoom")).to_contain_text("5–15")
            assert page.evaluate("scrollY") == 300 and "embed.weight" not in page.locator("#tensors").inner_text()
            tool.send_signal(signal.SIGINT)
            expect(page.locator("#live")).to_be_hidden()
            assert tool.wait() == 0
        finally:
            tool.kill()


def test_a_notebook_gets_the_page_in_a_frame_of_its_own(page, sample, report, monkeypatch):
    page.set_content(spotter.show(sample, report.parent, include="<*")._repr_html_())
    frame = page.frame_locator("iframe")
    frame.get_by_label("Statistic").select_option(label="data/mean")
    frame.get_by_role("link", name=MARKUP).click()
    expect(frame.locator("#drawer h2")).to_have_text(MARKUP)
    assert page.locator("body *").count() == 1

    displayed = []
    shell = SimpleNamespace(get_ipython=object, display=SimpleNamespace(display=displayed.append))
    monkeypatch.setitem(sys.modules, "IPython", shell)
    assert spotter.show(sample, height=500) is None and "height: 500px" in displayed[0]._repr_html_()
    with pytest.raises(spotter.Error, match="does not exist"):
        spotter.show(sample / "missing.h5")
