"""A watched run, from its first iteration to its close."""

import multiprocessing.util
import os
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import Any, TypeVar

from spotter import _core
from spotter._built_in import BuiltIn
from spotter._extension import Context, Extension, Finding
from spotter._messages import ArgumentError, print_notice, warn, wrong_type
from spotter._triggers import Trigger
from spotter.torch import _state
from spotter.torch._iteration import NEVER_STEPPED, Iterations, convert

Attached = TypeVar("Attached", bound=Extension | BuiltIn | Callable[[Context], object])

open_runs: dict[bytes, "Run"] = {}
"""By their folders."""
_inherited: list["Run"] = []


def _leave_runs_to_parent() -> None:
    """A forked child, such as a DataLoader's worker, neither records nor closes anything."""
    while open_runs:
        _, run = open_runs.popitem()
        run._closed = True
        run._iterations.detach()
        _inherited.append(run)


os.register_at_fork(after_in_child=_leave_runs_to_parent)


class Run:
    """What `watch` returns. Leaving its `with` block, calling `close`, or the end of the script closes the report."""

    def __init__(self, iterations: Iterations, folder: bytes) -> None:
        self.findings: list[Finding] = []
        """Those of this process so far. In a job of several ranks, rank 0 has the health rules'."""
        self._iterations = iterations
        self._manager = iterations.manager
        self._folder = folder
        self._closed = self._commit_next_row = False
        self._resumed_at, self._run_id = 0, ""
        self._saved: _state.Fields | None = None
        """The state to resume from, and after the close the last one."""
        hooks = {"prepare": self._prepare, "initialize": self._initialize, "on_finding": self._note_finding}
        self._manager.extend(hooks, None, None, {"name": "watch", "read_only": True})
        iterations.on_error = self._end_with

    def _begin(self) -> None:
        open_runs[self._folder] = self
        # Unlike atexit, this also runs at the end of a process that multiprocessing started.
        self._at_exit = multiprocessing.util.Finalize(None, self._close_at_exit, exitpriority=100)
        try:
            self._iterations.attach()
        except BaseException:
            self._detach()
            raise

    def _prepare(self, context: _core.Context) -> None:
        if self._saved is not None:
            saved, self._saved = self._saved, None
            context.resume(saved)

    def _initialize(self, context: _core.Context) -> None:
        self._run_id = context.run_id()

    def _note_finding(self, _: _core.Context, *fields: Any) -> None:
        self.findings.append(Finding(*fields))

    def _expect_usable(self, call: str, before_start: bool = False) -> None:
        if self._closed:
            raise ArgumentError(f"run.{call}() was called after the run had ended.")
        if self._iterations.attachments.inside:
            raise ArgumentError(f"run.{call}() was called from an extension. Use the context there.")
        if before_start and self._iterations.started:
            raise ArgumentError(f"run.{call}() was called after training had begun. Call it right after watch().")

    @property
    def iteration(self) -> int:
        """The number of iterations that have ended, those before a resume included."""
        return self._resumed_at + self._iterations.ended

    @property
    def stop_requested(self) -> bool:
        """Whether an extension has asked the loop to end. It is the same on every rank."""
        return self._manager.stop_requested()

    def extend(
        self,
        extension: Attached,
        trigger: Trigger | int | None = None,
        *,
        name: str | None = None,
        priority: int | None = None,
        record: Trigger | int | None = None,
        call_before_training: bool | None = None,
        first_rank_only: bool | None = None,
    ) -> Attached:
        """Attaches an extension, a reporter or a function of the context, before training begins, and returns it.

        Args:
            extension: An `Extension`, one of the built-in ones, or a function that stands for an extension's `run`.
            trigger: When it runs. A number means every so many iterations, and the default is each one.
            name: The start of its keys. By default that of its class or function.
            priority: Higher ones run first. Statistics have 300, and the default is 100.
            record: Its values reach the report only when this fires too. Other extensions see them all.
            call_before_training: Also run once before the first iteration of a new run.
            first_rank_only: Leave it out on all ranks but 0.
        """
        self._expect_usable("extend", before_start=True)
        options = {"trigger": trigger, "name": name, "priority": priority, "record": record}
        options |= {"call_before_training": call_before_training, "first_rank_only": first_rank_only}
        if self._iterations.attachments.attach(extension, options):
            self._iterations.tap_modules(["*"])
        return extension

    def step(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        """Ends the iteration, and records numbers or tensors in its row without waiting for a GPU.

            run.step(loss=loss)                                  # "main/loss"
            run.step({"validation/loss": held_out}, loss=loss)

        With several ranks it is a collective call, which averages each number and does wait.
        """
        self._report("step", values, named)
        self._iterations.end()
        if self._commit_next_row:
            self._commit_next_row = False
            self.state_dict()

    def before_update(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> bool:
        """Says that the gradients are complete, and records values as `step` does. Returns False for a skipped update.

        Most loops need not call it, since gradients are sampled whenever a backward pass ends. Call it, in every
        iteration, if the loop sets or averages gradients itself, to sample only once after many micro-batches, or to
        show `SkipSpikes` the loss. The watched optimizers skip an update by themselves.
        """
        self._report("before_update", values, named)
        return self._iterations.sample_now()

    def _report(self, call: str, values: Mapping[str, Any] | None, named: Mapping[str, Any]) -> None:
        self._expect_usable(call)
        if values is not None and not isinstance(values, Mapping):
            raise wrong_type(f"The argument of run.{call}()", values, f"values by name: run.{call}(loss=loss)")
        self._iterations.report(convert({**(values or {}), **named}))

    def state_dict(self) -> _state.StateDict:
        """The run's state, for the checkpoint that you save after `step`. It first commits every row to the report."""
        # Between optimizer.step() and run.step(), the weights are those after this iteration.
        return self._save(is_updated=self._iterations.optimizers.steps > 0)

    def _save(self, is_updated: bool) -> _state.StateDict:
        if self._closed or not self._iterations.started:
            return _state.encode(self.iteration, self._saved or _state.progress_only(self.iteration, self._run_id))
        self._expect_usable("state_dict")
        self._commit_next_row = is_updated
        try:
            return _state.encode(self.iteration + is_updated, self._manager.save_state(is_updated))
        except BaseException as error:
            self._end_with(error)
            raise

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resumes, before training begins. The report is cut back to that state's iteration, and continued.

        For a checkpoint that was saved without Spotter, `{"iteration": 500}` starts a report at iteration 501.
        """
        self._expect_usable("load_state_dict", before_start=True)
        self._resumed_at, self._saved = _state.decode(state)

    def close(self) -> None:
        """Writes the last rows, closes the report and removes every hook. Further calls do nothing."""
        if not self._closed:
            self._expect_usable("close")
            self._close(None, ranks_agree=True)

    def _close_at_exit(self) -> None:
        if self._iterations.started:
            self._close(None, ranks_agree=False)

    def _end_with(self, error: BaseException) -> None:
        """For an error inside an iteration's work, which cannot be finished."""
        if not self._closed:
            self._detach()
            self._manager.fail(error)

    def _detach(self) -> None:
        self._closed = True
        self._iterations.detach()
        self._at_exit.cancel()
        open_runs.pop(self._folder, None)

    def _close(self, error: BaseException | None, ranks_agree: bool) -> None:
        iterations = self._iterations
        if self._closed:
            return
        if error is not None and not iterations.started:
            return self._detach()
        # An iteration that has changed the weights gets its row, though run.step() never came.
        steps = iterations.optimizers.steps
        is_one_iteration = steps > 0 and (iterations.ended > 0 or steps <= len(iterations.optimizers.named))
        never_stepped = iterations.started and iterations.ended == 0 and error is None
        try:
            iterations.start()
            if is_one_iteration and (ranks_agree or iterations.ranks is None):
                iterations.end()
            self._manager.cancel_step()
            self._saved = self._manager.save_state(False)
            self._detach()
            self._manager.finish() if error is None else self._manager.fail(error)
        except BaseException as failure:
            self._end_with(failure)
            raise
        if never_stepped:
            warn(NEVER_STEPPED)

    def __enter__(self) -> "Run":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            return self._close(None, ranks_agree=error is None)
        try:
            self._close(error, ranks_agree=False)
        except Exception as failure:  # The loop's own exception is the one to raise.
            print_notice(f"while closing the run: {failure}".encode(errors="backslashreplace"))
