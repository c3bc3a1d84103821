"""Speeds up 16-bit training on a CPU without instructions for it, where PyTorch's own products are very slow."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

_aten = torch.ops.aten
_PRODUCTS = {_aten.mm, _aten.addmm, _aten.bmm, _aten.baddbmm, _aten.convolution, _aten.convolution_backward}


class WideProducts(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Multiplies 16-bit tensors in float32 and rounds the result to their type, as a GPU's tensor cores do."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function.overloadpacket not in _PRODUCTS or args[0].dtype not in (torch.bfloat16, torch.float16):
            return function(*args, **(kwargs or {}))
        result = function(*(one.float() if isinstance(one, torch.Tensor) else one for one in args), **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            return result.to(args[0].dtype)
        return tuple(None if one is None else one.to(args[0].dtype) for one in result)
