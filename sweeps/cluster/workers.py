"""The workers of one command: on the caller's own Ray, on a running cluster, or on an embedded one."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from ..config.settings import Settings
from ..errors import InputError
from ..family import AnyFamily, Context
from ..prepare.folds import Folds
from .attach import attached
from .embedded import embedded_ray
from .own_code import defined_in_main, own_folders

if TYPE_CHECKING:
    from .dispatch import Work
    from .slot import Workload


class Workers:
    """Ray is imported and started when there is first work for it, and stopped with `held`."""

    def __init__(self, held: ExitStack, tell: Callable[[str], None]) -> None:
        """`tell` gets what the user should know of the cluster, such as a lost node."""
        if sys.platform not in ("linux", "darwin"):
            raise InputError(f"Training needs Linux or macOS, not {sys.platform}. On Windows, use WSL 2.")
        self._held, self._tell = held, tell
        self._do: Callable[[Work, Workload, Settings], None] | None = None

    def do(self, work: Work, families: dict[str, AnyFamily], folds: Folds, settings: Settings) -> None:
        if self._do is None:
            with _keeping_sigterm_handler():
                self._connect(families, settings)
            from .tuner import tune_pool

            self._do = self._held.enter_context(tune_pool(self._tell))
        from .slot import Workload

        context = Context(
            folds.schema, settings.seed, precision=settings.train.precision, deterministic=settings.deterministic
        )
        self._do(work, Workload(families, folds, context, defined_in_main(settings)), settings)

    def _connect(self, families: dict[str, AnyFamily], settings: Settings) -> None:
        if "ray" in sys.modules and sys.modules["ray"].is_initialized():
            return  # the caller's, which is left running
        if settings.cluster.name == "attach":
            self._held.enter_context(attached(settings.cluster.address or "auto", own_folders(settings)))
        else:
            preload = sorted({module for family in families.values() for module in family.preload})
            self._held.enter_context(embedded_ray(settings.cluster, preload))


@contextmanager
def _keeping_sigterm_handler() -> Iterator[None]:
    """Ray installs its own, which exits before the journal is written."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
