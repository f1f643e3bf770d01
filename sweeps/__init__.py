"""Hyperparameter sweeps on Ray Tune, with k-fold ASHA and a test set that opens once.

run = sweeps.run(frame, target="price", overrides=["search.seconds=60"])
run.leaderboard
run.final()
run.predict(new_rows)
"""

from typing import TYPE_CHECKING, Any

from .errors import InputError, SealError, SweepsError

if TYPE_CHECKING:
    from .api.python import Run, load, run

__all__ = ["InputError", "Run", "SealError", "SweepsError", "load", "run"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Workers and `sweeps --help` import this package too, and should not wait for what they do not use."""
        if name not in __all__:
            raise AttributeError(f"module 'sweeps' has no attribute '{name}'")
        from .api import python

        return getattr(python, name)

    def __dir__() -> list[str]:
        return __all__
