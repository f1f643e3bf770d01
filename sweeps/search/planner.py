"""Gives out the next pack and records its outcome. Whatever goes wrong with a pack is planned again."""

import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping

from ..config.families import SearchedFamily
from ..config.settings import Settings
from ..records import Event, Failure, Member, Outcome, Pack, TimeUp
from .curves import Curves
from .family_search import FamilySearch
from .knowledge import Knowledge
from .timetable import Budget, Timetable
from .waiting import Cost, Group, Waiting

# New trials are drawn this far ahead, and more with many slots, so that each shape has enough for a pack.
_LOOKAHEAD = 512
_LOOKAHEAD_A_SLOT = 16
# How often a trial may take its worker down, with no other trial to blame, before it has failed.
_CHANCES = 2


class Planner:
    """`events` and `released` are outboxes: what the journal must get, and trials whose state is of no more use."""

    def __init__(
        self,
        settings: Settings,
        families: Mapping[str, SearchedFamily],
        folds: int,
        journal: Iterable[Event] = (),
        held: Mapping[Member, int] | None = None,
        clock: Callable[[], float] = time.monotonic,
        budget: Callable[[float], Budget] | None = None,
    ) -> None:
        """`budget` is asked for the timing of what is left of search.seconds."""
        self._clock = clock
        self._settings, self.folds, self._folds = settings, folds, tuple(range(folds))
        self._known = known = Knowledge(settings, families, folds)
        known.replay(journal)
        self.searches, self.curves, self._shapes = known.searches, known.curves, known.shapes
        self.events: list[Event] = []
        self.released: list[int] = []
        self._waiting = Waiting()
        self._running: dict[int, tuple[str, float]] = {}  # a pack's family and expected end, by its id()
        self._in_training: set[Member] = set()
        self._strikes: Counter[int] = Counter()
        self._spent: dict[str, list[float]] = {name: [0.0, 0.0] for name in families}  # seconds, members' epochs
        self._stopped = False
        self._timetable: Timetable | None = None
        # The epoch of the state that each member can go on from. Without one it starts again.
        self.held = {member: epoch for member, epoch in (held or {}).items() if member[0] in self.curves}
        for trial in self.curves:
            self._plan(trial)
        seconds_left = (settings.search.seconds or 0) - (known.time_up.seconds if known.time_up else 0)
        if known.time_up and seconds_left <= 0:
            self._stop_all(known.time_up)
            return
        for search in self.searches.values():
            self._draw(search, _LOOKAHEAD)
        if budget and seconds_left:
            self._timetable = Timetable(budget(seconds_left), self.searches, clock)

    def _stop_all(self, time_up: TimeUp) -> None:
        self._stopped, self._running = True, {}
        for trial in time_up.closed:
            self.curves[trial].close()
        for search in self.searches.values():
            search.stop()
        self.released += self.curves

    def close(self) -> None:
        """Once the workers have stopped. If that was for lack of time, each family's leader ends where it stands."""
        if self._timetable and self._timetable.is_up and not self._stopped:
            leaders = filter(None, (search.leader() for search in self.searches.values()))
            time_up = TimeUp(self._settings.search.seconds or 0, [curves.trial.number for curves in leaders])
            self.events.append(time_up)
            self._stop_all(time_up)

    def _search_of(self, trial: int) -> FamilySearch:
        return self.searches[self.curves[trial].trial.family]

    def furthest(self) -> list[Curves]:
        """For each trial in order, the curves that its results show."""
        return [self._search_of(trial).furthest(trial) for trial in sorted(self.curves)]

    def _draw(self, search: FamilySearch, lookahead: int) -> None:
        """A search in waves draws only when a worker asks."""
        self._add_trials(
            search, 0 if search.in_waves or not search.unborn else lookahead - self._waiting.fresh_trials(search.name)
        )

    def _draw_wave(self, search: FamilySearch, slots: int, patient: bool) -> None:
        """If the family has nothing waiting. When `patient`, its last wave must have ended too."""
        must_wait = patient and any(family == search.name for family, _ in self._running.values())
        if search.in_waves and search.unborn and not must_wait and not self._waiting.members([search.name]):
            self._add_trials(search, search.begin_wave(1 if self._settings.deterministic else slots))

    def _add_trials(self, search: FamilySearch, count: int) -> None:
        for _ in range(count):
            trial = search.propose()
            if trial is None:
                break
            self.events.append(trial)
            self._known.learn(trial)
            search.admit(trial.number)
            self._plan(trial.number)
        for decided in search.decide():
            self._plan(decided)

    def _stop(self, trial: int, all_folds: bool) -> int:
        """Only a worker that has all the folds can tell when a trial has stopped improving. The others stop at the
        first epoch where it might have."""
        search = self._search_of(trial)
        patience = search.asha.patience
        stale = math.inf if all_folds or patience is None else search.in_play(trial).best.epoch + patience
        return int(min(search.target(trial), stale))

    def _plan(self, trial: int) -> None:
        """Brings what the trial is waiting for up to date."""
        search, by_start = self._search_of(trial), dict[int, list[int]]()
        curves = search.in_play(trial)
        for fold in range(curves.folds):
            if self.held.get((trial, fold), 0) > len(curves.valid_loss[fold]):
                del self.held[trial, fold]  # it is ahead of the journal, or left from the screening
            if (trial, fold) not in self._in_training:
                by_start.setdefault(self.held.get((trial, fold), 0), []).append(fold)
        groups, urgent, screen = [], search.is_default(trial), curves.folds * search.is_screening(trial)
        for start, folds in by_start.items():
            stop = self._stop(trial, len(folds) == curves.folds)
            if behind := tuple(fold for fold in folds if len(curves.valid_loss[fold]) < stop):
                alone = trial if urgent or trial in self._strikes else None
                groups.append(Group(self._shapes[trial], behind, start, stop, alone, urgent, screen))
        self._waiting.put(trial, groups)
        if search.status(trial) != "unfinished":
            self.released.append(trial)
            for fold in self._folds:
                self.held.pop((trial, fold), None)

    def next_pack(self, families: Collection[str], slots: int) -> Pack | None:
        """For one of `slots` workers that train these families. None if all their work is running or done."""
        now, timetable = self._clock(), self._timetable
        if self._stopped or (timetable and timetable.is_up):
            return None
        if timetable:
            families, slots = self._next_in_turn(timetable, families, slots), max(1, slots // 2)
        for name in families:
            self._draw(self.searches[name], max(_LOOKAHEAD, _LOOKAHEAD_A_SLOT * slots))
            self._draw_wave(self.searches[name], slots, patient=self._settings.deterministic)
        running = sum(end - now for family, end in self._running.values() if family in families and end > now)
        picked = self._waiting.pick(families, slots, running)
        if picked is None:
            return None
        group, trials, folds = picked
        stop = group.stop if folds == group.folds else min(group.stop, self._stop(trials[0], all_folds=False))
        train, search = self._settings.train, self.searches[group.shape.family]
        pack = Pack(
            tuple(self.curves[trial].trial for trial in trials),
            folds,
            group.start,
            stop,
            keep="nothing" if stop == search.rungs[-1] else "state",
            seconds=min(train.checkpoint_seconds, train.timeout_seconds, timetable.slice if timetable else math.inf),
            patience=search.asha.patience,
            best={trial: search.in_play(trial).best for trial in trials},
            screen=group.screen,
        )
        expected = self._waiting.cost(group.shape).seconds * len(pack.members) * (stop - group.start)
        self._running[id(pack)] = pack.family, now + min(expected, pack.seconds)
        self._in_training.update(pack.members)
        for trial in trials:
            self._plan(trial)
        return pack

    def _next_in_turn(self, timetable: Timetable, families: Collection[str], slots: int) -> list[str]:
        """The family with the best claim that has work. If it can, a family waits for its first trial to end."""
        timetable.slots = max(timetable.slots, slots)
        for tier in timetable.claims(Counter(family for family, _ in self._running.values())):
            for may_wait in (True, False):
                for search in (self.searches[name] for name in tier if name in families):
                    self._draw_wave(search, slots, patient=may_wait and len(search.curves) == 1)
                    if self._waiting.members([search.name]):
                        return [search.name]
        return []

    def record(self, pack: Pack, outcome: Outcome) -> None:
        """Recording the same outcome again changes nothing."""
        if self._running.pop(id(pack), None) is None:
            return
        self._in_training.difference_update(pack.members)
        events: list[Event] = [*outcome.segments, *outcome.failures]
        self.events += events
        for event in events:
            self._known.learn(event)
        for segment in outcome.segments:
            member = segment.trial, segment.fold
            self.held[member] = segment.stop if member in outcome.states else 0
        if epochs := sum(len(segment.train_loss) for segment in outcome.segments):
            shape = self._shapes[pack.trials[0].number]
            self._waiting.measured(shape, Cost(max(outcome.seconds / epochs, 1e-7), outcome.capacity))
            self._spent[pack.family][0] += outcome.seconds
            self._spent[pack.family][1] += epochs
        search = self.searches[pack.family]
        for trial in pack.trials:
            search.report(trial.number)
            self._plan(trial.number)
        self._draw(search, _LOOKAHEAD)
        if self._timetable:
            self._timetable.record(pack.family, outcome.seconds)

    def lose(self, pack: Pack, error: str | None) -> None:
        """The pack's worker is gone. With an `error` its trials are suspects, and from now on each runs alone."""
        failures = []
        for trial in pack.trials if error else ():
            self._strikes[trial.number] += len(pack.trials) == 1
            if error and self._strikes[trial.number] >= _CHANCES:
                failures.append(Failure(trial.number, error))
        self.record(pack, Outcome(failures=failures))

    def fall_back(self, trial: int, epochs: Mapping[Member, int]) -> None:
        """The trial's state was given up, but for what `epochs` lists."""
        for fold in self._folds:
            self.held[trial, fold] = epochs.get((trial, fold), 0)
        self._plan(trial)

    def least_promising_first(self, trials: Iterable[int]) -> list[int]:
        standing = {trial: s for search in self.searches.values() for trial, s in search.ladder.standing().items()}
        return sorted(trials, key=lambda trial: -standing.get(trial, -1))

    def demand(self, families: Collection[str]) -> int:
        """How many slots these families could keep busy now. Their search is over when it is 0."""
        if self._stopped or (self._timetable and self._timetable.is_up):
            return int(bool(self._running and self._timetable and not self._timetable.is_overrun))
        return self._work_left(families)

    def _work_left(self, families: Collection[str]) -> int:
        unborn = sum(self.searches[name].unborn for name in families if self.searches[name].in_waves) * self.folds
        return (
            self._waiting.members(families) + unborn + sum(family in families for family, _ in self._running.values())
        )

    @property
    def finished(self) -> bool:
        return self._stopped or not self._work_left(self.searches)

    def common_error(self) -> str | None:
        """The first error, if every family's first few trials have failed alike."""
        errors = [search.common_error() for search in self.searches.values()]
        return errors[0] if all(errors) else None

    def seconds_left(self, families: Collection[str]) -> float | None:
        """A forecast of the work left, in one slot's time. None until each family has been timed."""
        if self._timetable:
            return self._timetable.seconds_left * self._timetable.slots
        spent = {name: self._spent[name] for name in families if self.demand([name])}
        if not all(epochs for _, epochs in spent.values()):
            return None
        return sum(
            self.searches[name].fold_epochs_left() * seconds / epochs for name, (seconds, epochs) in spent.items()
        )
