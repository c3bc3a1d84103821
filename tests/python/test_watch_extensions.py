"""Extensions, triggers and reporters from Python."""

import json

import numpy as np
import pytest
import torch
from loops import gradients, loss_of, network, read, table, train, weights

import spotter
from spotter.torch import watch


@pytest.fixture
def loop(tmp_path):
    model = network()
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    with watch(model, optimizer, tmp_path) as run:
        yield model, optimizer, run


def test_hooks_come_in_order_and_report(tmp_path, loop):
    calls = []

    class Temperature(spotter.Extension):
        def initialize(self, context):
            calls.append("initialize")

        def before_update(self, context):
            norm = context.statistics("grad", ["l2"])["0.weight"]["l2"]
            assert norm == pytest.approx(np.linalg.norm(gradients(loop[0])["0.weight"]))
            calls.append(context.due())

        def run(self, context):
            self.kept = context
            context.report("value", torch.tensor(context.progress().iteration / 4))
            context.report("largest", {name: one.max() for name, one in context.parameters().items()})
            calls.append(context.observation()["parameters/data/nonzeros"]["4.bias"])

        def finalize(self, context):
            calls.append("finalize")

    extension = loop[2].extend(Temperature(), trigger=spotter.every(2), name="temperature")
    train(*loop, range(4))
    loop[2].close()
    assert calls == ["initialize", False, True, 1, False, True, 1, "finalize"]
    assert read(tmp_path, "temperature/value").tolist() == [0.5, 1]
    assert table(tmp_path, "temperature/largest")[4] == {name: one.max() for name, one in weights(loop[0]).items()}
    with pytest.raises(ValueError, match="valid only during the call"):
        extension.kept.progress()


@pytest.mark.parametrize(
    ("trigger", "expected"),
    [
        (3, [3, 6]),
        (spotter.after(5), [5, 6]),
        (spotter.any_of([spotter.once(), spotter.manual_schedule([4])]), [1, 4]),
        (spotter.when(lambda context: context.observation()["loss"] > 2), [1, 3, 6]),
        (spotter.min_value("main/loss"), [1, 2, 5]),
    ],
)
def test_a_function_runs_when_its_trigger_fires(loop, trigger, expected):
    fired, run = [], loop[2]
    run.extend(lambda context: fired.append(context.progress().iteration), trigger)
    for loss in [3, 1, 4, 2, 0, 5]:
        run.step(loss=loss)
    assert fired == expected


@pytest.mark.parametrize("hook", ["before_update", "run", "on_taps"])
def test_an_exception_comes_back_as_itself_and_the_report_is_whole(tmp_path, loop, hook):
    class Mine(Exception):
        pass

    def fail(self, context, *_):
        if context.progress().iteration == 3:
            raise raised

    raised, seen = Mine("mine"), []
    hooks = {hook: fail, "on_error": lambda self, context, error: seen.append(error)}
    loop[2].extend(type("Failing", (spotter.Extension,), hooks)())
    with pytest.raises(Mine) as caught:
        train(*loop, range(5))
    assert caught.value is raised and seen == [raised]
    assert read(tmp_path, "main/iteration").tolist()[:2] == [1, 2]
    loss_of(loop[0], 0).backward()


def test_a_finding_of_ones_own_is_printed_and_can_stop_the_loop(loop, capsys):
    def watchdog(context):
        context.report(spotter.Finding("too-warm", "0.bias", evidence="It is 40.", advice="Cool it."))
        context.request_stop()

    run = loop[2]
    run.extend(watchdog, 2)
    while not run.stop_requested:
        train(*loop, [0])
    run.close()
    assert [(one.rule, one.iteration) for one in run.findings] == [("too-warm", 2)] and run.iteration == 2
    assert "too-warm" in capsys.readouterr().err


def test_the_reporters_write(tmp_path, loop):
    run = loop[2]
    run.extend(spotter.LogReport(tmp_path / "log.jsonl", window=2))
    run.extend(spotter.PlotReport(tmp_path / "loss.svg", ["main/loss"], window=1))
    run.extend(spotter.TensorBoardReporter(tmp_path / "board", keys=["main/*"]))
    train(*loop, range(4))
    run.close()
    logged = [json.loads(line)["main/loss"] for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    np.testing.assert_allclose(logged, read(tmp_path, "main/loss").reshape(2, 2).mean(1), 1e-6)
    assert "<svg" in (tmp_path / "loss.svg").read_text() and list((tmp_path / "board").glob("events.*"))


@pytest.mark.parametrize(("guard", "factor"), [(spotter.SkipSpikes(), 1e3), (spotter.SkipNonFinite(), np.nan)])
def test_a_skipped_update_is_as_if_the_batch_had_not_come(tmp_path, guard, factor):
    def outcome(folder, seeds):
        model = network()
        optimizer = torch.optim.AdamW(model.parameters())
        with watch(model, optimizer, folder, health=False) as run:
            run.extend(guard, name="guard")
            for seed in seeds:
                (loss_of(model, seed) * (factor if seed == 99 else 1)).backward()
                optimizer.step()
                optimizer.zero_grad()
                run.step()
        return [one.tobytes() for one in weights(model).values()]

    assert outcome(tmp_path / "a", [*range(20), 99, 20]) == outcome(tmp_path / "b", range(21))
    assert read(tmp_path / "a", "guard/skipped")[-3:].tolist() == [0, 1, 1]


@pytest.mark.parametrize("guard", [spotter.SkipSpikes(), spotter.SkipNonFinite()])
def test_a_guard_forgets_a_nan_in_a_gradient_that_no_optimizer_clears(tmp_path, guard):
    model = network()
    optimizer = torch.optim.SGD(model[4].parameters(), 0.01)
    with watch(model, optimizer, tmp_path, health=False) as run:
        run.extend(guard, name="guard")
        for seed in range(4):
            (loss_of(model, seed) * (np.nan if seed == 1 else 1)).backward()
            optimizer.step()
            optimizer.zero_grad()
            run.step()
    assert model[0].weight.grad.isnan().all()
    assert read(tmp_path, "guard/skipped").tolist() == [0, 1, 1, 1]


def test_skip_spikes_judges_no_optimizer_by_the_smaller_gradients_of_another(tmp_path):
    model = torch.nn.ParameterList([torch.zeros(1), torch.zeros(1)])
    optimizers = [torch.optim.SGD([one], 1) for one in model]
    steep = [100, 101, 102, 101, 900, 100]
    with watch(model, optimizers, tmp_path, health=False) as run:
        run.extend(spotter.SkipSpikes(window=3), name="guard")
        for first in steep:
            for weight, optimizer, slope in zip(model, optimizers, [first, 1], strict=True):
                (weight * slope).sum().backward()
                optimizer.step()
                optimizer.zero_grad()
            run.step()
    assert [one.item() for one in model] == [900 - sum(steep), -5]
    assert read(tmp_path, "guard/skipped").tolist() == [0, 0, 0, 0, 1, 1]


def test_fail_on_non_number_names_the_tensor(loop):
    loop[2].extend(spotter.FailOnNonNumber())
    loop[0][2].bias.register_hook(lambda gradient: gradient * np.nan)
    with pytest.raises(spotter.NonNumberError, match=r"2\.bias"):
        train(*loop, range(2))


def test_misuse_is_named(loop):
    run = loop[2]
    with pytest.raises(TypeError, match="Pass an object"):
        run.extend(spotter.SkipSpikes)
    with pytest.raises(TypeError, match="overrides no hook"):
        run.extend(spotter.Extension())
    with pytest.raises(TypeError, match="one argument"):
        run.extend(lambda: None)
    with pytest.raises(ValueError, match="vanishing_gradient"):
        spotter.HealthCheck(thresholds={"vanishing": 1})
    train(*loop, [0])
    with pytest.raises(ValueError, match="right after watch"):
        run.extend(spotter.SkipSpikes())
