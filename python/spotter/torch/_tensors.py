"""PyTorch's tensors as views: plain ones, and a rank's piece of a DTensor."""

import functools
import sys
from typing import Any

import torch

from spotter import _core
from spotter._arrays import CPU, DTYPES
from spotter._messages import ArgumentError


@functools.cache
def use_torch_allocator() -> None:
    """Takes GPU scratch memory from PyTorch, whose cache may hold all that the device has."""
    if torch.version.cuda is not None:
        _core.use_allocator(torch.cuda.caching_allocator_alloc, torch.cuda.caching_allocator_delete)


def is_dtensor(tensor: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(tensor, module.DTensor)


def is_unaligned(tensor: torch.Tensor) -> bool:
    """As are the weights that Transformers maps from some safetensors files."""
    return tensor.layout is torch.strided and tensor.data_ptr() % tensor.element_size() != 0


def why_unreadable(tensor: torch.Tensor) -> str | None:
    """The end of a sentence about a tensor whose memory is not its values in a dtype that the engine has."""
    if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
        return "has no values yet"
    if str(tensor.dtype).removeprefix("torch.") not in DTYPES:
        return f"has the dtype {tensor.dtype}"
    if tensor.is_nested or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return "is a nested tensor, or inside a torch.func transform"
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return f"is a {type(tensor).__name__}, which keeps its values in a form of its own"
    return None


def view_of_tensor(tensor: torch.Tensor, name: str) -> _core.View:
    """On a GPU it is read on PyTorch's current stream. A sparse or unaligned tensor is copied first."""
    if is_dtensor(tensor):
        raise ArgumentError(f"{name} is a DTensor. Pass its full_tensor(), or to_local() for this rank's piece.")
    if reason := why_unreadable(tensor):
        raise ArgumentError(f"{name} {reason}. Pass a plain tensor of real numbers.")
    if not tensor.is_cpu and not tensor.is_cuda:
        raise ArgumentError(f"{name} is on {tensor.device}. Pass a tensor on the CPU or on a CUDA device.")
    tensor = tensor.detach().to_dense().resolve_neg()
    if is_unaligned(tensor):
        tensor = tensor.clone()
    gpu, stream = CPU, 0
    if tensor.is_cuda:
        use_torch_allocator()
        gpu, stream = tensor.device.index, torch.cuda.current_stream(tensor.device).cuda_stream
    dtype = DTYPES[str(tensor.dtype).removeprefix("torch.")]
    return _core.View.at(tensor.data_ptr(), dtype, tensor.shape, tensor.stride(), gpu, stream, tensor)


def local_piece(tensor: Any) -> torch.Tensor:
    with torch.no_grad():
        piece = tensor.to_local()
    # The result of a collective call may still be on its way.
    return piece.wait() if hasattr(piece, "wait") else piece  # type: ignore[no-any-return]


def view_of_shard(tensor: Any, name: str, ranks: int) -> _core.View:
    """This rank's piece of a DTensor. Of the ranks that hold the same piece, all but the first give an empty one."""
    mesh, placements = tensor.device_mesh, tensor.placements
    if any(placement.is_partial() for placement in placements):
        raise ArgumentError(
            f"{name} or its gradient is a DTensor with the placements {placements}: each rank has only a term of a "
            "sum. Redistribute it to Shard or Replicate after backward(), then call run.before_update()."
        )
    piece = local_piece(tensor)
    if all(placement.is_replicate() for placement in placements):
        return view_of_tensor(piece, name)
    if mesh.size() != ranks:
        raise ArgumentError(
            f"{name} is a DTensor on a mesh of {mesh.size()} ranks, but the run has {ranks}. Pass the mesh's "
            "process group to watch() as group=."
        )
    start = _start_of_piece(tensor.shape, mesh, placements)
    if start is None or piece.numel() == 0:
        piece, start = piece[:0], (0,) * piece.ndim
    view = view_of_tensor(piece, name)
    view.place(tensor.shape, start)
    return view


@functools.lru_cache(maxsize=4096)
def _start_of_piece(shape: torch.Size, mesh: Any, placements: Any) -> tuple[int, ...] | None:
    from torch.distributed.tensor._utils import compute_local_shape_and_global_offset

    if any(one.is_replicate() and index > 0 for one, index in zip(placements, mesh.get_coordinate(), strict=True)):
        return None
    return compute_local_shape_and_global_offset(shape, mesh, placements)[1]
