"""All that a sweep knows of its trials, which follows from the journal's events alone."""

from collections.abc import Iterable, Mapping

from ..config.families import SearchedFamily
from ..config.settings import Settings
from ..records import Event, Failure, Segment, TimeUp, Trial
from .curves import Curves
from .family_search import FamilySearch
from .sampler import RandomSampler
from .tpe import TPESampler
from .waiting import Shape


class Knowledge:
    def __init__(self, settings: Settings, families: Mapping[str, SearchedFamily], folds: int) -> None:
        self._families, search = families, settings.search
        # Families take trial numbers in turn, so that a larger budget changes no earlier trial's.
        self.searches = {
            name: FamilySearch(
                name,
                (TPESampler if search.name == "tpe" else RandomSampler)(searched.space, name, settings.seed),
                range(place, len(families) * int(min(search.most_trials, searched.space.size)), len(families)),
                settings.asha_of(name),
                searched.family,
                folds,
                settings.deterministic,
                settings.select.metric,
                timed=search.seconds is not None,
            )
            for place, (name, searched) in enumerate(families.items())
        }
        self.curves: dict[int, Curves] = {}
        self.shapes: dict[int, Shape] = {}
        self.time_up: TimeUp | None = None  # the latest

    def learn(self, event: Event) -> None:
        if isinstance(event, Trial):
            family = self._families[event.family].family
            self.curves[event.number] = self.searches[event.family].add(event)
            try:
                key = family.pack_key(family.hyperparameters(**event.params))
            except Exception:
                key = ("invalid", event.number)  # the worker will meet the same error and record it
            self.shapes[event.number] = Shape(event.family, key)
        elif isinstance(event, Segment | Failure):
            self.searches[self.curves[event.trial].trial.family].learn(event)
        elif isinstance(event, TimeUp):
            self.time_up = event

    def replay(self, journal: Iterable[Event]) -> None:
        has_results = set[str]()  # the families that have had any since their last new trial
        for event in journal:
            if isinstance(event, Trial) and event.family in has_results:
                has_results.remove(event.family)
                self._settle_wave(self.searches[event.family])
            elif isinstance(event, Segment | Failure):
                has_results.add(self.curves[event.trial].trial.family)
            self.learn(event)
        for number, curves in self.curves.items():
            self.searches[curves.trial.family].admit(number)

    def _settle_wave(self, search: FamilySearch) -> None:
        """Takes the decisions that were taken before the next wave was drawn, which its results could change."""
        if search.in_waves:
            for trial in search.curves:
                search.admit(trial)
            list(search.decide())
