"""A callback for the Trainer of Hugging Face Transformers."""

from collections.abc import Sequence
from typing import Any, ClassVar

from accelerate.state import GradientState
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments
from transformers.trainer_callback import ExportableState

from spotter._built_in import Path
from spotter.torch._callback import Callback

__all__ = ["SpotterCallback"]

# With restore_callback_states_from_checkpoint, the Trainer replaces a callback by one that it builds from JSON. Given
# this folder, that one stands for the callback that the user built.
_AS_BUILT = "<as built>"


class SpotterCallback(Callback, TrainerCallback, ExportableState):
    """Watches `Trainer.train` as `spotter.torch.watch` does a loop, and records what the Trainer logs.

        transformers.Trainer(..., callbacks=[SpotterCallback("runs/a", every=10)])

    "main/loss" is the Trainer's own, so it comes every `logging_steps`, as the mean since the last. The run's state
    goes into the Trainer's checkpoints, so `train(resume_from_checkpoint=...)` continues the report.

    Args:
        folder: Where report.h5 goes.
        extensions: What to give `run.extend`: each an extension, or a pair of one and its trigger.
        options: Those of `spotter.torch.watch`.
    """

    _last_built: ClassVar[dict[str, Any]] = {}

    def __init__(self, folder: Path, *, extensions: Sequence[Any] = (), **options: Any) -> None:
        if folder == _AS_BUILT:
            self.__dict__ = SpotterCallback._last_built
        else:
            super().__init__(folder, extensions=extensions, **options)
            self._logs_follow = False
            SpotterCallback._last_built = self.__dict__

    def state(self) -> dict[str, Any]:
        """What goes into trainer_state.json."""
        # Only rank 0 is asked, so with several ranks the iteration ends in on_save().
        has_ranks = self.run is not None and self.run._iterations.ranks is not None
        saved = self._save(stays_open=has_ranks or self._logs_follow)
        return {"args": {"folder": _AS_BUILT}, "attributes": {}, "run": saved}

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        """Starts the run, or resumes it if the Trainer has already taken steps."""
        states: Any = state.stateful_callbacks
        saved = states.setdefault(type(self).__name__, {}).get("run") or {"iteration": state.global_step}
        accumulation = GradientState()
        resumed = saved if state.global_step > 0 else None
        self._watch(kwargs["model"], kwargs["optimizer"], None, resumed, lambda: not accumulation.sync_gradients)

    def on_step_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        """Ends an iteration that is still open, and stops the Trainer if an extension has asked for that."""
        control.should_training_stop |= self._end_iteration()

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        """Ends the iteration, unless the Trainer may still log values for it."""
        self._is_due_to_end = True
        ends_epoch = float(state.epoch or 0).is_integer() or control.should_training_stop or control.should_epoch_stop
        self._logs_follow = ends_epoch and "epoch" in (args.eval_strategy, args.logging_strategy)
        if not (control.should_log or control.should_evaluate or ends_epoch):
            control.should_training_stop |= self._end_iteration()

    def on_epoch_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        """From here, the epoch's evaluation and log come before any checkpoint."""
        self._logs_follow = False

    def on_log(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        """Records the single numbers among what the Trainer logs."""
        logs = kwargs["logs"]
        self._record(logs)
        if "train_runtime" in logs:  # The last one. The best weights may be loaded next.
            self._end_iteration()

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        """Ends the iteration that the checkpoint holds, unless the epoch's evaluation or log is still to come."""
        if not self._logs_follow:
            control.should_training_stop |= self._end_iteration()

    def on_train_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        """Ends the last iteration, and closes the report."""
        self._close()
