"""script.py FOLDER ITERATIONS: a script written against release 0.2.

It uses the Python API broadly, and trains in FOLDER, resuming from what is there. python_run/ is what it left after 6
iterations. Never edit either.
"""

import json
import math
import sys
from pathlib import Path

import numpy as np
import torch

import spotter
import spotter.torch


class Counter(spotter.Extension):
    def __init__(self):
        self.calls, self.tapped, self.hooks = 0, set(), []

    def defaults(self):
        return {"name": "counter"}

    def prepare(self, context):
        assert context.job() == (0, 1)

    def initialize(self, context):
        assert self.calls == context.progress().iteration and context.resuming() == (self.calls > 0)
        assert context.run_id()

    def on_taps(self, context, taps):
        self.tapped |= {(tap.name, tap.grad, tap.tensor.ndim) for tap in taps}

    def before_update(self, context):
        assert context.due()
        self.norm = context.statistics("grad", ["l2"])["0.weight"]["l2"]
        if context.progress().iteration == 8:
            context.skip_update()

    def run(self, context):
        self.calls += 1
        assert context.previous().iteration == self.calls - 1 and context.progress().elapsed_time >= 0
        assert math.isclose(context.observation()["parameters/grad/l2"]["0.weight"], self.norm)
        context.report("calls", self.calls, weight=2)
        context.report("sizes", {name: one.numel() for name, one in context.parameters().items()}, constant=True)
        if self.calls == 2:
            context.report(spotter.Finding("mine", "0.weight", evidence="Seen.", advice="Wait."))

    def on_finding(self, context, finding):
        assert (finding.rule, finding.iteration) == ("mine", 2)

    def before_save(self, context):
        self.hooks.append("before_save")

    def on_stop(self, context):
        assert context.stop_requested()

    def on_error(self, context, error):
        self.hooks.append("on_error")

    def finalize(self, context):
        self.hooks.append("finalize")

    def state_dict(self):
        return {"calls": self.calls}

    def load_state_dict(self, state):
        self.calls = state["calls"]


def use_statistics():
    assert spotter.__version__ and spotter.stats(np.float32([1, 2, 3, np.nan]))["mean"] == 2
    names = ["percentiles", "histogram", "kurtosis", "fingerprint"]
    options = {"statistics": names, "percentiles": [30], "interpolation": "higher", "bins": 2}
    found = spotter.stats({"x": torch.tensor([1.0, 2, 3])}, **options)["x"]
    assert list(found["percentiles"]) == [2] and list(found["histogram"]) == [1, 2]
    assert math.isclose(found["kurtosis"], 1.5) and found["fingerprint"] == 7149823462957201
    errors = [spotter.ArgumentError, spotter.DeviceError, spotter.FileError, spotter.NonNumberError]
    assert all(issubclass(error, spotter.Error) for error in errors) and issubclass(spotter.ArgumentError, ValueError)


def use_triggers_and_reporters(folder):
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    triggers = [
        (spotter.every(2), [2, 4]),
        (spotter.every(seconds=1e6), []),
        (spotter.after(3), [3, 4]),
        (spotter.once(), [1]),
        (spotter.manual_schedule([2, 3]), [2, 3]),
        (spotter.when(lambda context: context.progress().iteration == 3), [3]),
        (spotter.any_of([spotter.once(), 4]), [1, 4]),
        (spotter.min_value("loss"), [1, 3]),
        (spotter.max_value("loss", check=2), [2, 4]),
    ]
    fired = [[] for _ in triggers]
    options = {"every": 2, "scaler": None, "include": "*", "exclude": ["*bias"], "health": False, "overwrite": True}
    with spotter.torch.watch({"net": model}, [optimizer], folder, group=None, **options) as run:
        for index, (trigger, _) in enumerate(triggers):
            note = fired[index].append
            run.extend(lambda context, note=note: note(context.progress().iteration), trigger, name=f"note{index}")
        table = {"statistics": ["histogram"], "bins": 3, "low_precision": ["float16"], "grad": False}
        run.extend(spotter.ParameterStatistics(data=True, **table), 2, name="more", priority=300, record=4)
        run.extend(spotter.ActivationStatistics(output=True, **table), first_rank_only=True)
        run.extend(spotter.FailOnNonNumber(keys=["main/loss"], grad=True, data=False), call_before_training=False)
        run.extend(spotter.SkipNonFinite())
        run.extend(spotter.StopOnSignal())
        run.extend(spotter.FlightRecorder(folder / "flights", steps=2, most_files=1))
        run.extend(spotter.Hdf5Reporter(folder / "second.h5", overwrite=True, commit_interval=1, compress=True))
        run.extend(spotter.LogReport(folder / "log.jsonl", ["main/loss"], window=4, overwrite=True))
        run.extend(spotter.PrintReport(["main/loss"], window=4))
        run.extend(spotter.PlotReport(folder / "loss.svg", ["main/loss"], window=2, log_scale=True))
        run.extend(spotter.TensorBoardReporter(folder / "events", ["main/*"], True, table_interval=2, tensors=["*"]))
        for loss in [2, 3, 1, 6]:
            model(torch.ones(2)).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
            run.step({"main/loss": loss})
    assert fired == [expected for _, expected in triggers], fired
    assert json.loads((folder / "log.jsonl").read_text())["main/loss"] == 3


def train(folder, length):
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 2))
    for index, one in enumerate(model.parameters()):
        one.data = torch.sin(torch.arange(one.numel()) ** 2 + index).reshape(one.shape)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    run = spotter.torch.watch(
        model,
        optimizer,
        folder,
        activations="1",
        update=True,
        optimizer_state=True,
        kurtosis=True,
        fingerprints=True,
        channels=False,
        statistics=["l2", "percentiles"],
        percentiles=[50],
        health=spotter.HealthCheck(action="stop", ignore=["overfitting"], thresholds={"patience": 100}),
    )
    counter = run.extend(Counter())
    run.extend(spotter.SkipSpikes(deviations=50, window=4, most_in_a_row=3, loss="main/loss"))
    run.extend(lambda context: context.request_stop(), spotter.after(length), name="end")
    checkpoint = folder / "checkpoint.pt"
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        run.load_state_dict(saved["run"])
    print("from", run.iteration, file=sys.stderr)
    while run.iteration < length:
        for part in range(2):
            loss = model(torch.cos(torch.arange(12.0) * (run.iteration + 1) + part).reshape(4, 3)).square().mean()
            loss.backward()
        assert run.before_update(loss=loss) == (run.iteration + 1 != 8)
        optimizer.step()
        optimizer.zero_grad()
        run.step()
        if run.iteration == 5:
            states = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "run": run.state_dict()}
            torch.save(states, checkpoint)
    assert run.stop_requested and isinstance(run, spotter.torch.Run) and all(one.rule == "mine" for one in run.findings)
    run.close()
    assert {("1", False, 2), ("1", True, 2)} == counter.tapped and counter.hooks[-1] == "finalize"

    report = spotter.open_report(folder)
    assert report["counter/calls"].values.tolist() == list(range(1, length + 1))
    assert report["activations/output/batches"].sel(layer="1").values.tolist() == [2] * length
    assert "iframe" in spotter.show(folder)._repr_html_()


if __name__ == "__main__":
    use_statistics()
    use_triggers_and_reporters(Path(sys.argv[1]) / "other")
    train(Path(sys.argv[1]), int(sys.argv[2]))
