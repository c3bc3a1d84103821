"""A model's modules and parameters, by the names that they have without wrappers."""

import itertools
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import nn

from spotter._messages import ArgumentError, wrong_type

# The attributes in which torch.compile, checkpoint_wrapper and Lightning Fabric keep what they wrap.
_WRAPPED = ("_orig_mod", "_checkpoint_wrapped_module", "_forward_module", "_original_module")
_PARALLEL = (nn.parallel.DistributedDataParallel, nn.DataParallel)


def roots_of(model: object) -> dict[str, nn.Module]:
    roots: dict[Any, Any] = dict(model) if isinstance(model, Mapping) else {"": model}
    if not all(isinstance(name, str) and isinstance(root, nn.Module) for name, root in roots.items()):
        raise wrong_type("model", model, "a torch.nn.Module, or a dictionary of them by name")
    return roots


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Modules:
    """The model as it is now. A module or a parameter that is used in two places has the first of its names."""

    def __init__(self, roots: Mapping[str, nn.Module]) -> None:
        self.modules: list[tuple[str, nn.Module]] = []
        """Each after its children. The name of a lone root is empty."""
        self.parameters: dict[str, torch.Tensor] = {}
        self.compiled: list[str] = []
        """The modules whose forward passes run under torch.compile."""
        self.replicated: list[nn.parallel.DistributedDataParallel] = []
        self._seen: set[int] = set()
        self._containers: list[Iterable[Any]] = []
        for name, root in roots.items():
            self._add(name, root)
        self._members = self._current_members()

    def _add(self, name: str, module: nn.Module) -> None:
        if id(module) in self._seen:
            return
        self._seen.add(id(module))
        if "_fsdp_wrapped_module" in module._modules:
            raise ArgumentError(
                f"{name or 'The model'} is wrapped in FullyShardedDataParallel, which flattens its parameters. Shard "
                "it with torch.distributed.fsdp.fully_shard."
            )
        self._containers += [module._parameters.values(), module._modules.values()]
        if "_orig_mod" in module._modules or module._compiled_call_impl is not None:
            self.compiled.append(name)
        if isinstance(module, nn.parallel.DistributedDataParallel):
            self.replicated.append(module)
        for key, parameter in module._parameters.items():
            if hasattr(parameter, "ds_id"):
                raise ArgumentError(f"{_join(name, key)} is partitioned by DeepSpeed. Use DDP or fully_shard.")
            if parameter is not None and id(parameter) not in self._seen:
                self._seen.add(id(parameter))
                self.parameters[_join(name, key)] = parameter
        is_wrapper = False
        for key, child in module._modules.items():
            wraps = key in _WRAPPED or isinstance(module, _PARALLEL)
            is_wrapper |= wraps
            if child is not None:
                self._add(name if wraps else _join(name, key), child)
        if not is_wrapper:
            self.modules.append((name, module))

    def _current_members(self) -> list[Any]:
        return list(itertools.chain.from_iterable(self._containers))

    def changed(self) -> bool:
        """Whether a module or a parameter has been added, removed or replaced. It costs a tenth of a new walk."""
        members = self._current_members()
        return len(members) != len(self._members) or not all(map(operator.is_, members, self._members))
