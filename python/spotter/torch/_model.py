"""A PyTorch model as the library sees it. python/src/model.cpp calls the public methods."""

from collections.abc import Callable, Iterator

import torch

from spotter import _core
from spotter._messages import ArgumentError, warn
from spotter.torch._modules import Modules, roots_of
from spotter.torch._optimizers import Optimizers
from spotter.torch._tensors import is_dtensor, is_unaligned, local_piece, view_of_shard, view_of_tensor, why_unreadable

# A name, a parameter, and the name of its optimizer, or None if nothing trains it.
Entry = tuple[str, torch.Tensor, str | None]


class Model:
    plain_classes = (torch.Tensor, torch.nn.Parameter)

    def __init__(self, model: object, optimizers: Optimizers) -> None:
        self.ranks = 1
        self.sampling = False
        """Whether the gradients are as a backward pass left them."""
        self.with_gradients = False
        self.reached: set[int] = set()
        """The ids of the parameters that this iteration's backward passes reached. Empty if that is not known."""
        self.on_change: Callable[[], None] = lambda: None
        self.on_loss_scale: Callable[[float], None] = lambda _: None
        self._roots = roots_of(model)
        self._optimizers = optimizers
        self._entries: list[Entry] = []
        self._left_out: set[str] = set()
        self._aligned: dict[str, torch.Tensor] = {}
        self._walk()
        if self._entries and all(optimizer is None for _, _, optimizer in self._entries):
            raise ArgumentError(
                "The optimizer has none of the model's parameters. Pass the model that it trains, or None for an "
                "optimizer that trains copies."
            )

    def _walk(self) -> None:
        self.tree = Modules(self._roots)
        self._sizes = self._optimizers.sizes()
        owners = {id(one): name for name in self._optimizers.named for one in self._optimizers.parameters_of(name)}
        # Between its own calls, FSDP can leave a gathered copy where the sharded parameter was.
        sharded = {name: tensor for name, tensor, _ in self._entries if is_dtensor(tensor)}
        parameters = {
            name: it if is_dtensor(it) else sharded.get(name, it) for name, it in self.tree.parameters.items()
        }
        no_owner = None if self._optimizers.named else ""
        self._entries = [(name, tensor, owners.get(id(tensor), no_owner)) for name, tensor in parameters.items()]

    def refresh(self) -> None:
        if self.tree.changed() or self._optimizers.sizes() != self._sizes:
            self._walk()
            self.on_change()

    @property
    def loss_scale(self) -> float:
        return self._optimizers.loss_scale() if self.sampling else 1

    def named_parameters(self) -> dict[str, torch.Tensor]:
        return {name: tensor for name, tensor, _ in self._entries}

    def _with_new_gradients(self) -> set[str]:
        """Among several optimizers, one that no pass reached has only an earlier iteration's."""
        if not self.reached:
            return set(self._optimizers.named) or {""}
        return {name for _, tensor, name in self._entries if name is not None and id(tensor) in self.reached}

    def parameters(self) -> tuple[list[Entry], set[str], set[str]]:
        """Also says which optimizers' gradients to read, and which optimizers have used theirs."""
        # Both are done here because only a step that is due comes here, and reading the scale waits for the GPU.
        if self.sampling:
            self.refresh()
            if self._optimizers.scaler is not None:
                self.on_loss_scale(self.loss_scale)
        return self._entries, self._with_new_gradients() if self.with_gradients else set(), self._optimizers.finished()

    def first_parameter(self) -> Entry | None:
        return self._entries[0] if self._entries else None

    def optimizer_state(self) -> Iterator[tuple[str, str, torch.Tensor]]:
        for name, parameter, optimizer in self._entries:
            state = self._optimizers.named[optimizer].state.get(parameter, {}) if optimizer else {}
            for key, value in state.items():
                if isinstance(value, torch.Tensor) and value.shape == parameter.shape and key != "step":
                    yield name, str(key), value

    def view(self, tensor: torch.Tensor, name: str) -> _core.View | None:
        """For the tensors that C++ cannot read by itself. None leaves the tensor out."""
        reason = why_unreadable(local_piece(tensor) if is_dtensor(tensor) else tensor)
        if reason is not None:
            if reason not in self._left_out and not torch.nn.parameter.is_lazy(tensor):
                self._left_out.add(reason)
                warn(f"{name!r} {reason}. The report leaves it out, and any other such tensor.")
            return None
        if is_dtensor(tensor):
            return view_of_shard(tensor, name, self.ranks)
        if isinstance(tensor, torch.nn.Parameter) and is_unaligned(tensor):
            tensor = self._aligned_copy(tensor.detach(), name)
        return view_of_tensor(tensor, name)

    def _aligned_copy(self, weights: torch.Tensor, name: str) -> torch.Tensor:
        """Its memory is kept, since new pages would take several times as long as the statistics."""
        kept = self._aligned.get(name)
        if kept is None or (kept.shape, kept.dtype) != (weights.shape, weights.dtype):
            kept = self._aligned[name] = torch.empty_like(weights)
        return kept.copy_(weights)
