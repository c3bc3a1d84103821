"""However a PyTorch script ends, its report has each iteration once."""

import signal

import pytest
import torch
from helpers import contents
from loops import loss_of, network, read, script, train

import spotter
from spotter.torch import watch

START = """
import os, signal
model = network()
optimizer = torch.optim.Adam(model.parameters())
"""


def test_a_killed_run_resumes_from_the_users_checkpoint_bit_for_bit(tmp_path):
    code = """
run = spotter.torch.watch(model, optimizer, sys.argv[1], every=2, update=True, activations=True)
run.extend(spotter.SkipSpikes(window=4, deviations=1))
parts = {"model": model, "optimizer": optimizer, "run": run}
if sys.argv[1] == "killed" and os.path.exists("checkpoint.pt"):
    for name, state in torch.load("checkpoint.pt", weights_only=True).items():
        parts[name].load_state_dict(state)
while run.iteration < 20:
    train(model, optimizer, run, [run.iteration])
    if run.iteration == 7:
        torch.save({name: part.state_dict() for name, part in parts.items()}, "checkpoint.pt")
    if run.iteration == int(sys.argv[2]):
        run.state_dict()
        os.kill(os.getpid(), signal.SIGKILL)
"""
    assert script(tmp_path, START + code, "killed", 11).returncode == -signal.SIGKILL
    assert read(tmp_path / "killed", "main/iteration")[-1] == 11
    for folder in ("killed", "whole"):
        result = script(tmp_path, START + code, folder, 0)
        assert result.returncode == 0, result.stderr
    assert read(tmp_path / "whole", "skip_spikes/skipped")[-1] > 0
    assert contents(tmp_path / "killed" / "report.h5") == contents(tmp_path / "whole" / "report.h5")


@pytest.mark.parametrize("ending", ["pass", "signal.raise_signal(signal.SIGINT)"])
def test_a_script_that_never_closes_loses_no_row(tmp_path, ending):
    code = f"train(model, optimizer, spotter.torch.watch(model, optimizer, 'run'), range(7))\n{ending}"
    result = script(tmp_path, START + code)
    assert ("KeyboardInterrupt" in result.stderr) == (ending != "pass") and "spotter:" not in result.stderr
    assert read(tmp_path / "run", "parameters/grad/iteration").tolist() == list(range(1, 8))


def test_a_script_ends_cleanly_with_reports_open(tmp_path):
    code = """
with spotter.torch.watch(model, optimizer, "é") as run:
    train(model, optimizer, run, range(2))
# What a class refers to outlives the interpreter, once the class is in a cycle through native code.
spotter.Extension.kept = [spotter.open_report("é"), spotter.open_report("é")["parameters/grad/l2"]]
"""
    result = script(tmp_path, START + code)
    assert result.returncode == 0, result.stderr


def test_a_report_opened_during_the_run_keeps_its_rows(tmp_path):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    with watch(model, optimizer, tmp_path) as run:
        for step in range(6):
            train(model, optimizer, run, [step])
            run.state_dict()  # Commits.
            if step == 1:
                early = spotter.open_report(tmp_path)
                inode = (tmp_path / "report.h5").stat().st_ino
            assert step <= 1 or (tmp_path / "report.h5").stat().st_ino != inode
    assert early["parameters/grad/l2"].values.tolist() == read(tmp_path, "parameters/grad/l2")[:2].tolist()


@pytest.mark.parametrize("updated", [False, True])
def test_ctrl_c_keeps_the_open_iteration_if_it_changed_the_weights(tmp_path, updated):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    with pytest.raises(KeyboardInterrupt), watch(model, optimizer, tmp_path) as run:
        train(model, optimizer, run, range(2))
        loss_of(model, 2).backward()
        updated and optimizer.step()
        signal.raise_signal(signal.SIGINT)
    assert read(tmp_path, "parameters/grad/iteration").tolist() == [1, 2, 3][: 2 + updated]
    with watch(model, optimizer, tmp_path) as resumed:
        resumed.load_state_dict(run.state_dict())
        train(model, optimizer, resumed, range(2))
    assert read(tmp_path, "parameters/grad/iteration").tolist() == [1, 2, 3, 4, 5][: 4 + updated]


def test_a_loop_that_never_calls_step_is_told(tmp_path):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    with pytest.warns(UserWarning, match=r"run\.step\(\) has not been called"), watch(model, optimizer, tmp_path):
        for step in range(3):
            loss_of(model, step).backward()
            optimizer.step()


def test_another_runs_report_is_kept_and_a_bare_count_starts_a_new_one(tmp_path):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    with watch(model, optimizer, tmp_path) as run:
        train(model, optimizer, run, range(2))
    with pytest.raises(spotter.FileError, match="overwrite"), watch(model, optimizer, tmp_path) as run:
        train(model, optimizer, run, range(5))
    assert read(tmp_path, "main/iteration").tolist() == [1, 2]
    with watch(model, optimizer, tmp_path / "later") as run:
        run.load_state_dict({"iteration": 500})
        train(model, optimizer, run, range(2))
    assert read(tmp_path / "later", "main/iteration").tolist() == [501, 502]


def test_data_loader_workers_neither_close_the_run_nor_keep_its_lock(tmp_path):
    code = """
class Measured(list):
    def __getitem__(self, index):
        return int(spotter.stats(np.full(200_000, index))["mean"])

def loader(**options):
    options |= {"num_workers": 1, "multiprocessing_context": "fork"}
    return torch.utils.data.DataLoader(Measured(range(3)), None, **options)

lasting = loader(persistent_workers=True)
with spotter.torch.watch(model, optimizer, "run") as run:
    for seeds in (range(3), loader(), lasting):
        train(model, optimizer, run, seeds)
with spotter.torch.watch(model, optimizer, "run") as resumed:
    resumed.load_state_dict(run.state_dict())
    train(model, optimizer, resumed, lasting)
"""
    result = script(tmp_path, START + code)
    assert result.returncode == 0, result.stderr
    assert read(tmp_path / "run", "main/iteration").tolist() == list(range(1, 13))
