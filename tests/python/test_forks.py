"""A run beside forked children, as a data loader makes them."""

import json
import subprocess

from helpers import BIN, attempt, column, run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_a_thousand_forks_neither_hang_nor_touch_the_output(tmp_path):
    result = attempt("forking_run", tmp_path, 1000)
    assert (result.returncode, result.stderr) == (0, "")
    steps = list(range(1, len(column(tmp_path, "main/x")) + 1))
    assert len(steps) >= 500 and column(tmp_path, "main/x").tolist() == steps
    assert [json.loads(line)["main/x"] for line in (tmp_path / "log.jsonl").read_text().splitlines()] == steps
    events = EventAccumulator(str(tmp_path / "events"), size_guidance={"scalars": 0}).Reload()
    assert [event.step for event in events.Scalars("main/x")] == steps
    for table in [result.stdout, (tmp_path / "table.txt").read_text()]:
        assert table.split() == ["iteration", *map(str, steps)]
    last = steps[-1] // 5 * 5
    stop = {f"snapshot_iter_{steps[-1]}_stop.h5"} if last != steps[-1] else set()
    snapshots = {path.name for path in tmp_path.glob("snapshot*")}
    assert snapshots == {f"snapshot_iter_{last - 5}.h5", f"snapshot_iter_{last}.h5"} | stop


def test_a_killed_run_resumes_while_its_child_lives_on(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen([BIN / "forking_run", tmp_path, "orphan"], text=True, **pipes) as trainer:
        assert trainer.stderr.readline() == "orphan\n"
        assert trainer.wait() == -9
        assert run("forking_run", tmp_path, 4).split()[:2] == ["iteration", "11"]
    assert column(tmp_path, "main/x")[:12].tolist() == list(range(1, 13))
