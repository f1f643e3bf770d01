"""Ray Tune as a pool of slots: it places them, reports their loss and drives the autoscaler.

Tune's loop runs in a thread of its own, so that the same workers serve a sweep and then its final job.
"""

import logging
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from ray import tune
from ray.air.execution._internal import RayActorManager
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from ..config.settings import Settings
from ..errors import SweepsError
from ..records import Outcome
from .dispatch import Dispatcher, SlotState, Work, abandon
from .environment import environment
from .slot import DeviceFailure, Greeting, Message, Prepared, Slot, Workload

_VARIABLES = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # the dispatcher sets the limit
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the journal is what a sweep resumes from
    "TUNE_RESULT_BUFFER_LENGTH": "1",
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_TRAIN_ENABLE_V2_MIGRATION_WARNINGS": "0",
}


class Pool:
    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._slots: dict[str, SlotState] = {}
        self._dispatcher: Dispatcher | None = None
        self._lock = threading.RLock()  # held while Tune's thread is in the work
        self._done = threading.Event()
        self._error: Exception | None = None
        self.closed = False
        self.broken: Exception | None = None  # by what, if Tune's loop has ended too soon

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # Tune's snapshots are never restored

    def __deepcopy__(self, memo: object) -> Pool:
        return self

    def do(self, work: Work, workload: Workload, settings: Settings, start: Callable[[], None]) -> None:
        """However this ends, the work is left alone afterwards, and between two of its steps."""
        try:
            with self._lock:
                if self.broken:
                    raise self.broken
                self._done.clear()
                self._error = None
                self._dispatcher = Dispatcher(work, workload, settings, self._slots, self._tell)
            start()
            # Not one long wait: Ctrl-C would not end it if another thread got the signal, or a library had hooked it.
            while not self._done.wait(0.1):
                pass
        finally:
            self.end(None)
        if self._error is not None:
            raise self._error

    def end(self, error: Exception | None) -> None:
        with self._lock:
            self._dispatcher, self._error = None, self._error or error
            self._done.set()
            for slot in self._slots.values():
                if slot.pack:
                    abandon(slot)

    def _dispatch(self, action: Callable[[Dispatcher], Any]) -> Any:
        with self._lock:
            try:
                return self._dispatcher and action(self._dispatcher)
            except Exception as error:  # Tune would log it and go on
                return self.end(error)

    def suggest(self, name: str) -> dict[str, float] | None:
        kind = self._dispatch(lambda dispatcher: dispatcher.new_slot(name))
        return None if kind is None else {"cpus": kind.cpus, "gpus": kind.gpus}

    def hear(self, name: str, message: Message) -> None:
        slot = self._slots[name]
        if isinstance(message, Greeting):
            slot.greeting = message
        elif isinstance(message, Prepared):
            self._dispatch(lambda dispatcher: None if slot.leaving else dispatcher.begin(slot, message.device))
            return
        elif isinstance(message, Outcome):
            self._dispatch(lambda dispatcher: None if slot.leaving else dispatcher.record(slot, message))
        elif isinstance(message, DeviceFailure):
            self._dispatch(lambda dispatcher: None if slot.leaving else dispatcher.record_failure(slot, message.error))
            slot.leaving = True
        self._dispatch(lambda dispatcher: None if slot.leaving else dispatcher.supply(slot))

    def gone(self, name: str, error: Exception | None) -> None:
        with self._lock:
            slot = self._slots.pop(name, None)
            if slot is not None and error is not None:
                self._dispatch(lambda dispatcher: dispatcher.lost(slot, error))

    def tick(self) -> None:
        self._dispatch(lambda dispatcher: self.end(None) if dispatcher.finished else dispatcher.tick())


class _SlotSearcher(Searcher):
    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self._pool = pool

    def suggest(self, trial_id: str) -> Any:
        return Searcher.FINISHED if self._pool.closed else self._pool.suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


class _Hooks(tune.Callback, tune.Stopper):
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        self._pool.hear(trial.trial_id, result["parcel"].take())

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._pool.gone(trial.trial_id, None)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._pool.gone(trial.trial_id, trial.get_pickled_error() or RuntimeError(trial.get_error()))

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self._pool.tick()

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._pool.closed


def _forgetting_results(resolved: Callable[..., None]) -> Callable[..., None]:
    """Tune holds every step's result in Ray's object store until its actor ends, and a slot lasts the whole sweep."""

    def both(manager: RayActorManager, tracked_actor_task: Any, result: Any) -> None:
        held = manager._tracked_actors_to_task_futures.get(tracked_actor_task._tracked_actor, set())
        held -= {future for future in held if future not in manager._actor_task_events._tracked_futures}
        resolved(manager, tracked_actor_task, result)

    return both


def _run_tune(pool: Pool, scratch: str) -> None:
    try:
        tune.run(
            Slot,
            search_alg=_SlotSearcher(pool),
            num_samples=-1,
            stop=_Hooks(pool),
            callbacks=[_Hooks(pool)],
            storage_path=scratch,
            trial_dirname_creator=lambda trial: trial.trial_id,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            raise_on_failed_trial=False,
            verbose=0,
        )
    except Exception as error:
        pool.broken = SweepsError(f"Ray Tune has stopped: {type(error).__name__}: {error}")
        pool.end(pool.broken)


@contextmanager
def tune_pool(tell: Callable[[str], None]) -> Iterator[Callable[[Work, Workload, Settings], None]]:
    """Yields the function that does a piece of work."""
    with ExitStack() as stack:
        stack.enter_context(environment(_VARIABLES))
        # Tune gives its actors a runtime environment, with any AWS keys in it. Workers need no keys, and with an
        # environment the processes that Ray has started in advance would go unused.
        stack.enter_context(
            patch.multiple("ray.tune.execution.class_cache", DEFAULT_ENV_VARS={}, ENV_VARS_TO_PROPAGATE=())
        )
        # Only for its usage statistics, Tune would spend seconds importing every tracker that is installed.
        stack.enter_context(patch("ray.air._internal.usage.tag_callbacks"))
        stack.enter_context(
            patch.object(
                RayActorManager, "_actor_task_resolved", _forgetting_results(RayActorManager._actor_task_resolved)
            )
        )
        logger = logging.getLogger("ray")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL + 1)
        pool, scratch = Pool(tell), stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        thread = threading.Thread(target=_run_tune, args=(pool, scratch), daemon=True)

        def start() -> None:
            if thread.ident is None:
                thread.start()

        try:
            yield lambda work, workload, settings: pool.do(work, workload, settings, start)
        finally:
            pool.closed = True
            if thread.ident is not None:
                thread.join()
