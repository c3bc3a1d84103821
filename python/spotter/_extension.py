"""The base class of extensions that are written in Python, and what their hooks are given."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from spotter import _core
from spotter._arrays import to_numpy, to_report
from spotter._messages import ArgumentError, wrong_type
from spotter._statistics import Statistics, by_tensor


@dataclasses.dataclass(frozen=True)
class Finding:
    """Something that is wrong with a run."""

    rule: str
    """Such as "dead-units"."""
    tensor: str = ""
    """The parameter, layer or key."""
    iteration: int = 0
    """The first that showed it. `Context.report` turns 0 into the current one."""
    evidence: str = ""
    """What was seen, as a sentence."""
    advice: str = ""
    """What to try, as a sentence."""
    found_at: int = 0
    """The iteration whose values settled it."""


class Progress(NamedTuple):
    """How far a run has come."""

    iteration: int
    elapsed_time: float


class Job(NamedTuple):
    """This process's place among those that train together."""

    rank: int
    size: int


class Tap(NamedTuple):
    """A module's output, or with `grad` the gradient that flows into it."""

    name: str
    """The name of the module in the model. An output and its gradient have the same."""
    tensor: Any
    """The PyTorch tensor itself, so read it during the call and do not change it."""
    grad: bool
    """True for the gradient, and False for the output."""


class Trained(Protocol):
    """What a Context asks of the model."""

    @property
    def loss_scale(self) -> float: ...

    def named_parameters(self) -> dict[str, Any]: ...


class _Observation(Mapping[str, Any]):
    def __init__(self, values: dict[str, _core.Value]) -> None:
        self._values = values

    def __getitem__(self, key: str) -> Any:
        value = self._values[key if "/" in key else f"main/{key}"]
        labels = value.labels()
        return dict(zip(labels, to_numpy(value), strict=True)) if labels else to_numpy(value)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


class Context:
    """What an extension or a trigger can see and do. It is valid during the call that it was passed to."""

    def __init__(self, context: _core.Context, model: Trained) -> None:
        self._context = context
        self._model = model

    def progress(self) -> Progress:
        """The `iteration` and the `elapsed_time` in seconds, with the current iteration counted."""
        return Progress(*self._context.progress())

    def previous(self) -> Progress:
        """As `progress`, before the current iteration."""
        return Progress(*self._context.previous())

    def job(self) -> Job:
        """This process's `rank`, and the number of ranks as `size`."""
        return Job(*self._context.job())

    def parameters(self) -> dict[str, Any]:
        """The model's parameters, by their names in the report."""
        return self._model.named_parameters()

    def observation(self) -> Mapping[str, Any]:
        """What this iteration has reported so far, by key. Reading a value waits for it.

        `observation()["main/loss"]` is a number, and `observation()["parameters/grad/l2"]` a dictionary by name.
        """
        return _Observation(self._context.observation())

    def report(self, key: str | Finding, value: Any = None, *, weight: float = 1, constant: bool = False) -> None:
        """Adds a value to this iteration's row, without waiting for a GPU. `report(finding)` gives a finding.

        Args:
            key: It goes under the extension's name, unless it starts with a slash.
            value: A number, a tensor or an array. A mapping from names to numbers makes a table.
            weight: Its weight in means over a window of iterations.
            constant: It never changes, so the report stores it once.
        """
        if isinstance(key, Finding):
            finding = dataclasses.replace(key, iteration=key.iteration or self.progress().iteration)
            self._context.report_finding(*dataclasses.astuple(finding))
            return
        converted, labels = to_report(key, value)
        self._context.report(key, converted, {"weight": weight, "constant": constant, "labels": labels})

    def statistics(
        self,
        attribute: Literal["data", "grad"],
        statistics: Sequence[str] | None = None,
        *,
        percentiles: Sequence[float] | None = None,
    ) -> dict[str, Statistics]:
        """As `spotter.stats`, of every parameter's data or gradient as it is now. It waits for the result.

        Gradients are divided by the loss scale. Sharded tensors are measured whole, so every rank must call it.
        """
        if attribute not in ("data", "grad"):
            raise ArgumentError(f'attribute is {attribute!r}. Pass "data" or "grad".')
        divisor = self._model.loss_scale if attribute == "grad" else 1
        options = {"statistics": statistics, "percentiles": percentiles, "divisor": divisor}
        columns = self._context.statistics(attribute == "grad", options)
        return by_tensor(columns, next(iter(columns.values())).labels())

    def due(self) -> bool:
        """In `before_update`: whether the extension's trigger can fire at the end of this iteration."""
        return self._context.due()

    def skip_update(self) -> None:
        """In `before_update`: makes this iteration's `optimizer.step()` change nothing, on every rank."""
        self._context.skip_update()

    def request_stop(self) -> None:
        """Makes `run.stop_requested` true after this iteration, on every rank."""
        self._context.request_stop()

    def stop_requested(self) -> bool:
        """Whether an extension has called `request_stop`."""
        return self._context.stop_requested()

    def resuming(self) -> bool:
        """Whether the run continues from a saved state."""
        return self._context.resuming()

    def run_id(self) -> str:
        """Random text that marks the run's files. A resume keeps it."""
        return self._context.run_id()


class Extension:
    """Work done beside training. Override `run`, or any other hook, and attach an object with `run.extend`.

        class Temperature(spotter.Extension):
            def run(self, context):
                context.report("value", model.temperature)

    An exception in a hook ends the run, and is raised again in the training loop.
    """

    def defaults(self) -> Mapping[str, Any]:
        """Keyword arguments for `run.extend`, such as `{"trigger": 100}`. Those of the call override them."""
        return {}

    def prepare(self, context: Context) -> None:
        """Called before any extension's `initialize`."""

    def initialize(self, context: Context) -> None:
        """Called once when the first iteration starts; on a resume, after `load_state_dict`."""

    def on_taps(self, context: Context, taps: Sequence[Tap]) -> None:
        """Called with modules' outputs and their gradients, in the iterations where the trigger can fire."""

    def before_update(self, context: Context) -> None:
        """Called when a backward pass has ended, before clipping, whatever the trigger.

        With several micro-batches it can come after each, and the last call has the whole gradient.
        """

    def run(self, context: Context) -> None:
        """Called in `run.step`, in the iterations where the trigger fires."""

    def on_finding(self, context: Context, finding: Finding) -> None:
        """Called for each finding on this rank."""

    def before_save(self, context: Context) -> None:
        """Called in `run.state_dict`, before any extension's state is taken."""

    def on_stop(self, context: Context) -> None:
        """Called when a run ends without an error."""

    def on_error(self, context: Context, error: BaseException) -> None:
        """Called when an exception ends the run."""

    def finalize(self, context: Context) -> None:
        """Called last, also after an error. The report is closed by then."""

    def state_dict(self) -> Any:
        """What a resumed run needs, as anything that `json.dumps` takes."""

    def load_state_dict(self, state: Any) -> None:
        """Takes back what `state_dict` gave."""


def overridden_hooks(extension: Extension) -> dict[str, Any]:
    """The bound methods that differ from the base class's, by name."""
    hooks = {name: getattr(extension, name) for name in vars(Extension) if name[0] != "_" and name != "defaults"}
    for name, hook in hooks.items():
        if not callable(hook):
            raise wrong_type(f"{type(extension).__name__}.{name}", hook, "an extension where that name is the hook")
    hooks = {name: hook for name, hook in hooks.items() if getattr(hook, "__func__", None) is not vars(Extension)[name]}
    if not hooks:
        raise TypeError(
            f"{type(extension).__name__} overrides no hook of spotter.Extension. Define run(self, context)."
        )
    return hooks
