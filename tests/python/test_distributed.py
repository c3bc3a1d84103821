"""Jobs under a real mpirun."""

import h5py
import numpy as np
import pytest
from helpers import BIN, ROOT, attempt, column, contents, run

LAUNCH = ROOT / "tests" / "distributed" / "launch"


def job(ranks, *flags, device="cpu", **options):
    return run(LAUNCH, ranks, BIN / "fashion_mnist", "--device", device, *flags, **options)


@pytest.mark.parametrize("batch", [128, 127])
def test_a_job_follows_the_losses_of_one_process(small_data, tmp_path, batch):
    close = {2: 0, 4: 0}
    for seed in range(5):
        flags = ["--data", small_data, "--iterations", 20, "--batch-size", batch, "--seed", seed, "--overwrite"]
        run("fashion_mnist", "--device", "cpu", *flags, "--out", tmp_path)
        alone = column(tmp_path, "main/loss")
        for ranks in close:
            job(ranks, *flags, "--out", tmp_path)
            close[ranks] += np.abs(column(tmp_path, "main/loss") - alone).max() < 1e-4
    assert min(close.values()) >= 4, close


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [2, 4])
def test_a_job_reaches_the_accuracy_of_one_process(default_run, tmp_path, ranks):
    assert job(ranks, "--out", tmp_path).count("The report is") == 1
    assert column(tmp_path, "validation/accuracy")[-1] == pytest.approx(
        column(default_run, "validation/accuracy")[-1], abs=0.01
    )


def test_a_resume_is_exact_and_may_change_the_ranks(small_data, tmp_path):
    flags = ["--data", small_data, "--snapshot-every", 8, "--resume"]
    job(2, *flags, "--iterations", 20, "--out", tmp_path / "whole")
    for ranks in (2, 3):
        job(2, *flags, "--iterations", 8, "--out", tmp_path / str(ranks))
        assert "resumed at iteration 8" in job(ranks, *flags, "--iterations", 20, "--out", tmp_path / str(ranks))
    assert contents(tmp_path / "2" / "report.h5") == contents(tmp_path / "whole" / "report.h5")
    assert column(tmp_path / "3", "main/loss") == pytest.approx(column(tmp_path / "whole", "main/loss"), abs=1e-3)


@pytest.mark.parametrize(
    ("fault", "rank", "message"),
    [
        ("step", 2, "rank 2: the planted fault"),
        ("step", 0, "rank 0: the planted fault"),
        ("extension", 1, "rank 1: the planted fault"),
        ("loop", 1, "the planted fault"),
        ("leave", 1, "rank 1: it has ended"),
        ("drift", 2, '"l1/W" on rank 2'),
    ],
)
def test_a_fault_on_one_rank_ends_the_job_and_keeps_the_rows(tmp_path, fault, rank, message):
    result = attempt(LAUNCH, 3, BIN / "failing_rank", tmp_path, fault, rank)
    assert result.returncode == 1 and message in result.stderr, result.stderr
    assert list(column(tmp_path, "main/iteration"))[:5] == [1, 2, 3, 4, 5]


def test_a_rank_that_fails_before_the_run_ends_the_job(tmp_path):
    result = attempt(LAUNCH, 3, BIN / "failing_rank", tmp_path, "start", 1)
    assert result.returncode == 1 and "the planted fault" in result.stderr


def test_a_rank_that_finalizes_its_own_mpi_early_ends_the_job(tmp_path):
    result = attempt(LAUNCH, 3, BIN / "failing_rank", tmp_path, "leave", 1, "own")
    assert result.returncode == 1 and "rank 1: it has ended" in result.stderr, result.stderr
    run(LAUNCH, 3, BIN / "failing_rank", tmp_path / "healthy", "none", 1, "own")


@pytest.mark.parametrize(
    ("fault", "message"), [("shards", "only rank 0 has a snapshot"), ("custom", "only this rank's piece")]
)
def test_a_shard_is_not_taken_for_the_whole(tmp_path, fault, message):
    result = attempt(LAUNCH, 2, BIN / "failing_rank", tmp_path, fault, 0)
    assert result.returncode == 1 and message in result.stderr, result.stderr


def test_a_killed_rank_leaves_a_valid_report(tmp_path):
    assert attempt(LAUNCH, 2, BIN / "failing_rank", tmp_path, "kill", 1).returncode != 0
    with h5py.File(tmp_path / "report.h5") as report:
        assert report.attrs["spotter_format"] == 1


def test_a_signal_to_one_rank_stops_all_at_the_same_step(tmp_path):
    run(LAUNCH, 3, BIN / "failing_rank", tmp_path, "signal", 2)
    assert column(tmp_path, "main/iteration")[-1] == 5


def test_a_report_that_cannot_be_written_ends_the_job(small_data):
    result = attempt(LAUNCH, 2, BIN / "fashion_mnist", "--device", "cpu", "--data", small_data, "--out", "/proc/none")
    assert result.returncode == 1 and "/proc/none" in result.stderr


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("ending", "call"), [("world", "ncclCommDestroy"), ("own", "ncclCommDestroy"), ("fail", "ncclCommAbort")]
)
def test_nccl_is_destroyed_if_all_is_well_and_otherwise_aborted(ending, call):
    env = {"SPOTTER_TEST_LIBRARIES": str(BIN.parent / "lib" / "mock"), "CUDASIM_DEVICES": "2"}
    result = attempt(LAUNCH, 2, BIN / "ending_rank", "cuda", ending, env=env)
    if "share a GPU" in result.stderr or "no NCCL module" in result.stderr:
        pytest.skip("This needs NCCL's header and two GPUs.")
    assert result.returncode == (ending == "fail"), result.stderr
    assert [line for line in result.stdout.splitlines() if "nccl" in line] == [call, call]


def test_a_forked_worker_is_no_rank_and_leaves_the_job_alone():
    assert run(LAUNCH, 2, BIN / "ending_rank", "cpu", "fork") == "sum 4\nsum 4\n"


@pytest.mark.parametrize("rank", ["0", "1"])
def test_the_launcher_of_another_mpi_is_refused(rank):
    def start(**env):
        alone = {"OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_btl": "self", "OMPI_MCA_pml": "ob1"}
        return attempt("ending_rank", "cpu", "world", env=env | alone)

    result = start(PMI_RANK=rank, PMI_SIZE="2")
    assert result.returncode == 1 and "MPI sees a job of one" in result.stderr, result.stderr
    assert start(PMI_RANK="0", PMI_SIZE="1").stdout == "sum 1\n"
