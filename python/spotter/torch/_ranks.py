"""The job's process group, as python/src/run.cpp calls it."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.distributed as dist

from spotter._messages import warn, wrong_type
from spotter._statistics import stats


class Ranks:
    def __init__(self, group: Any) -> None:
        self._group = group
        self.rank = dist.get_rank(group)
        self.size = dist.get_world_size(group)
        self._has_cpu_backend = "cpu:" in dist.get_backend_config(group)

    def _exchange(self, values: torch.Tensor, collective: Callable[[torch.Tensor], object]) -> None:
        placed = values if self._has_cpu_backend else values.cuda()
        collective(placed)
        values.copy_(placed)

    def all_reduce(self, memory: bytearray, dtype: str, is_max: bool) -> None:
        self._reduce(torch.frombuffer(memory, dtype=getattr(torch, dtype)), is_max)

    def _reduce(self, values: torch.Tensor, is_max: bool) -> None:
        operation = dist.ReduceOp.MAX if is_max else dist.ReduceOp.SUM
        self._exchange(values, lambda placed: dist.all_reduce(placed, operation, self._group))

    def broadcast(self, memory: bytearray) -> None:
        first = dist.get_global_rank(self._group, 0)
        self._exchange(torch.frombuffer(memory, dtype=torch.uint8), lambda it: dist.broadcast(it, first, self._group))

    def check_replicas(self, checksum: float) -> None:
        """Says so if the ranks' values of `gradient_checksum` differ by more than rounding. A collective call."""
        ends = torch.tensor([checksum, -checksum], dtype=torch.float64, device="cpu")
        self._reduce(ends, is_max=True)
        if self.rank == 0 and ends.sum() > 1e-4 * ends[0]:
            warn(
                "the ranks' gradients differed when the backward pass ended, so the report has rank 0's own. If the "
                "loop averages them itself, call run.before_update() after that."
            )


def gradient_checksum(parameters: Mapping[str, torch.Tensor]) -> float:
    """Of the gradients that every rank should have alike."""
    plain = {name: one.grad for name, one in parameters.items() if type(one.grad) is torch.Tensor}
    real = {name: one for name, one in plain.items() if one is not None and one.is_floating_point()}
    return float(sum(one["l1"] for one in stats(real, statistics=["l1"]).values()))


def check_group(group: object) -> None:
    if group is not None and not isinstance(group, dist.ProcessGroup):
        raise wrong_type("group", group, "a torch.distributed process group that this rank is in, or None")


def ranks_of(group: Any) -> Ranks | None:
    """None for a job of one process."""
    if not dist.is_available() or not dist.is_initialized() or dist.get_world_size(group) == 1:
        return None
    return Ranks(group or dist.group.WORLD)
