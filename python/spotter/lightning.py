"""A callback for Lightning's Trainer."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Callback as LightningCallback

from spotter._built_in import Path
from spotter.torch._callback import Callback

__all__ = ["SpotterCallback"]


class SpotterCallback(Callback, LightningCallback):
    """Watches `Trainer.fit` as `spotter.torch.watch` does a loop, and records what the module logs.

        lightning.Trainer(callbacks=[SpotterCallback("runs/a", every=10)])

    The run's state goes into Lightning's checkpoints, so `fit(ckpt_path=...)` continues the report.

    Args:
        folder: Where report.h5 goes.
        extensions: What to give `run.extend`: each an extension, or a pair of one and its trigger.
        options: Those of `spotter.torch.watch`.
    """

    def __init__(self, folder: Path, *, extensions: Sequence[Any] = (), **options: Any) -> None:
        super().__init__(folder, extensions=extensions, **options)
        self._loaded: dict[str, Any] | None = None
        self._recorded: dict[str, Any] = {}
        self._losses: list[torch.Tensor] = []
        self._global_step = 0
        self._validation_may_follow = self._epoch_end_follows = False

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Starts the run, or resumes it if the trainer has already taken steps."""
        state = None
        if trainer.global_step > 0:
            state = self._loaded or (self.run.state_dict() if self.run else {"iteration": trainer.global_step})

        def accumulating() -> bool:
            return pl_module.automatic_optimization and trainer.fit_loop._should_accumulate()

        self._watch(
            pl_module, trainer.optimizers, getattr(trainer.precision_plugin, "scaler", None), state, accumulating
        )
        self._loaded, self._losses, self._global_step = None, [], trainer.global_step
        self._recorded = dict(trainer.callback_metrics)

    def _record_new_metrics(self, trainer: Trainer, of_epoch: bool = True) -> None:
        """Lightning keeps each metric's last value for ever, and makes a new tensor for a new one."""
        metrics = dict(trainer.callback_metrics)
        new = {name: value for name, value in metrics.items() if value is not self._recorded.get(name)}
        self._recorded = metrics
        if self._is_due_to_end:
            # At an epoch's end, the plain name of a metric with both NAME_step and NAME_epoch turns into the mean.
            self._record({name: value for name, value in new.items() if not (of_epoch and f"{name}_step" in metrics)})

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        """Ends an iteration that is still open, and stops the trainer if an extension has asked for that."""
        trainer.should_stop |= self._end_iteration()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        """After an optimizer step, records the mean loss of its micro-batches and what the module has logged."""
        if isinstance(outputs, Mapping) and isinstance(outputs.get("loss"), torch.Tensor):
            # Lightning has divided it by this number.
            self._losses.append(outputs["loss"].detach().double().mean() * trainer.accumulate_grad_batches)
        if trainer.global_step == self._global_step:
            return
        self._global_step, self._is_due_to_end = trainer.global_step, True
        if self._losses:
            self._record({"loss": torch.stack(self._losses).mean()})
            self._losses = []
        self._record_new_metrics(trainer, of_epoch=False)
        self._validation_may_follow = (
            trainer.enable_validation and trainer.val_check_batch != trainer.num_training_batches
        )
        self._epoch_end_follows = (
            trainer.is_last_batch or trainer.should_stop or trainer.global_step == trainer.max_steps
        )

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Records the validation metrics in the iteration that they followed."""
        self._record_new_metrics(trainer, of_epoch=False)
        self._validation_may_follow = False

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Records the epoch's metrics in its last iteration."""
        self._record_new_metrics(trainer)
        self._validation_may_follow = self._epoch_end_follows = False

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Records what was logged after this callback saw the end of the last epoch."""
        self._record_new_metrics(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Records the last metrics, and closes the report."""
        self._record_new_metrics(trainer)
        self._close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        """Closes the report with every row so far, and tells the extensions of the error."""
        if self.run is not None:
            self.run.__exit__(type(exception), exception, exception.__traceback__)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        """Adds the run's state to the checkpoint."""
        # Here and not in state_dict(), which is not given the trainer.
        self._record_new_metrics(trainer)
        if saved := self._save(stays_open=self._validation_may_follow or self._epoch_end_follows):
            checkpoint.setdefault("callbacks", {})[self.state_key] = saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Keeps a checkpoint's state until training starts."""
        self._loaded = state_dict
