"""DDP, FSDP2 and tensor parallelism on two ranks, against NumPy on the whole tensors."""

import pickle

import pytest
from loops import assert_channels, assert_reported, read, script, table

JOB = """
import contextlib, pickle
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

sharding = {}
if torch.__version__ < "2.7":
    # On a CPU, its FSDP2 calls two missing functions, and its backward pass fails after a reshard.
    torch.cpu.Stream.record_event = torch.cpu.Stream.wait_event = lambda *arguments: None
    sharding = {"reshard_after_forward": False}

def whole(tensor):
    return numbers(tensor.full_tensor() if isinstance(tensor, DTensor) else tensor)

def wrapped(way, model, mesh):
    if way == "ddp":
        return nn.parallel.DistributedDataParallel(model)
    if way == "fsdp":
        for module in (model[0], model[2], model):
            fully_shard(module, mesh=mesh, **sharding)
    if way == "tensor":
        parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    return model

def one_run(way, rank, mesh):
    torch.manual_seed(0)
    inner = nn.Sequential(nn.Linear(6, 34), nn.ReLU(), nn.Linear(34, 9), nn.Tanh(), nn.Linear(9, 1))
    model = wrapped(way, inner, mesh)
    optimizer = torch.optim.Adam(model.parameters(), 0.01, foreach=False)
    truth = {"data": {}, "grad": {}, "update": {}, "loss": []}
    options = dict(update=True, fingerprints=True, channels=True, activations="4")
    with spotter.torch.watch(model, optimizer, way, **options) as run:
        run.extend(spotter.SkipSpikes(window=3, deviations=100))
        for step, parts in enumerate([1, 2, 3, 1, 1, 1], 1):
            for part in range(parts):
                with model.no_sync() if way == "ddp" and part < parts - 1 else contextlib.nullcontext():
                    loss = loss_of(model, 10 * step + part + (0 if way == "tensor" else 100 * rank))
                    (loss * (1e6 if step == 5 and (rank == 1 or way == "tensor") else 1)).backward()
            data = truth["data"][step] = {name: whole(one) for name, one in inner.named_parameters()}
            truth["grad"][step] = {name: whole(one.grad) for name, one in inner.named_parameters()}
            for one in model.parameters():
                one.grad.clamp_(-0.01, 0.01)
            optimizer.step()
            optimizer.zero_grad()
            run.step(loss=step + rank)
            truth["update"][step] = {name: whole(one) - data[name] for name, one in inner.named_parameters()}
    Path(f"{way}-{rank}.pickle").write_bytes(pickle.dumps(truth))

def main(rank):
    dist.init_process_group("gloo", store=dist.FileStore("store", 2), rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    for way in ("ddp", "fsdp", "tensor"):
        one_run(way, rank, mesh)
    dist.destroy_process_group()

torch.multiprocessing.start_processes(main, nprocs=2, start_method="fork")
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    result = script(folder, JOB)
    assert result.returncode == 0 and "Warning: spotter" not in result.stderr, result.stderr
    return folder


@pytest.mark.parametrize("way", ["ddp", "fsdp", "tensor"])
def test_whole_tensors_are_measured_exactly(job, way):
    truth = pickle.loads((job / f"{way}-0.pickle").read_bytes())
    for group in ("data", "grad", "update"):
        assert_reported(job / way, f"parameters/{group}", truth[group])
        assert_channels(job / way, f"parameters/{group}", truth[group], 0)
    assert read(job / way, "main/loss").tolist() == [1.5, 2.5, 3.5, 4.5, 5.5, 6.5]


@pytest.mark.parametrize("way", ["fsdp", "tensor"])
def test_fingerprints_do_not_depend_on_sharding(job, way):
    assert table(job / way, "parameters/data/fingerprint")[1] == table(job / "ddp", "parameters/data/fingerprint")[1]


@pytest.mark.parametrize("way", ["ddp", "fsdp", "tensor"])
def test_all_ranks_skip_a_spike(job, way):
    assert read(job / way, "skip_spikes/skipped").tolist() == [0, 0, 0, 0, 1, 1]
    for rank in (0, 1):
        updates = pickle.loads((job / f"{way}-{rank}.pickle").read_bytes())["update"]
        assert [step for step, tensors in updates.items() if not any(one.any() for one in tensors.values())] == [5]
