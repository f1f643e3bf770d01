"""Bayesian search on Optuna's TPE sampler."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..config.space import Choice, Domain
from ..records import Params, Status
from .curves import Curves
from .sampler import RandomSampler

_RANDOM_TRIALS = 10
# TPE's time grows with the trials that it knows. Past this many, it is told of the best and the latest.
_MOST_KNOWN = 200
# The study also holds each draw as a running trial, so in a large wave it starts afresh after this many.
_MOST_ASKED = 50
_TRIES = 3


class TPESampler(RandomSampler):
    """Each wave has a new study, told where every trial stands by then. So a paused trial is never reported as ended
    for good, and nothing needs to be stored."""

    learns = True
    study: Any = None

    def observe(self, trials: Iterable[tuple[Curves, Status]]) -> None:
        known = list(trials)
        if len(known) < _RANDOM_TRIALS:
            return
        if len(known) > _MOST_KNOWN:
            earlier = sorted(known[: -_MOST_KNOWN // 2], key=lambda each: each[0].best.score)
            known = earlier[: _MOST_KNOWN // 2] + known[-_MOST_KNOWN // 2 :]
        searched = self._space.searched.items()
        self._distributions = {name: _distribution(domain) for name, domain in searched if self._space.can_apply(name)}
        self._known = [self._told(*each) for each in known]
        self._new_study()

    def _new_study(self) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        seed = int(np.random.SeedSequence([*self._seed, len(self._given)]).generate_state(1)[0])
        with warnings.catch_warnings(action="ignore"):  # that the options are experimental
            sampler = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=1, multivariate=True, group=True, constant_liar=True
            )
        self.study, self._asked = optuna.create_study(sampler=sampler), 0
        self.study.add_trials(self._known)

    def _told(self, curves: Curves, status: Status) -> Any:
        from optuna.trial import TrialState, create_trial

        domains, score = self._space.searched, curves.best.score[0]
        params = {
            name: domain.values.index(value) if isinstance(domain := domains[name], Choice) else value
            for name, value in curves.trial.params.items()
            if name in domains
        }
        outcomes: dict[str, dict[str, Any]] = {
            "complete": {"state": TrialState.COMPLETE, "value": score},
            "pruned": {"state": TrialState.PRUNED, "intermediate_values": {curves.epochs: score}},
            # Not FAIL, which TPE ignores: it would then try the same region again.
            "diverged": {"state": TrialState.PRUNED, "intermediate_values": {0: np.inf}},
            "failed": {"state": TrialState.FAIL},
            "unfinished": {"state": TrialState.RUNNING},
        }
        return create_trial(
            params=params, distributions={name: self._distributions[name] for name in params}, **outcomes[status]
        )

    def next(self) -> Params | None:
        for _ in range(_TRIES) if self.study and self._distributions else ():
            if self._asked == _MOST_ASKED:
                self._new_study()
            asked, values = self.study.ask(self._distributions).params, {}
            self._asked += 1
            for name, domain in self._space.domains.items():
                values[name] = domain.values[asked.get(name, 0)] if isinstance(domain, Choice) else asked.get(name)
            if self.remember(params := self._space.active(values)):
                return params
        return super().next()


def _distribution(domain: Domain) -> Any:
    """A choice is one of its places, which are in order if its values are numbers."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if not isinstance(domain, Choice):
        if domain.whole:
            return IntDistribution(int(domain.low), int(domain.high), log=domain.log)
        return FloatDistribution(domain.low, domain.high, log=domain.log)
    values = domain.extremes()
    if len(domain.values) > 3 and all(type(each) in (int, float) for each in values) and list(values) == sorted(values):
        return IntDistribution(0, len(domain.values) - 1)
    return CategoricalDistribution(range(len(domain.values)))
