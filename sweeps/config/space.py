"""Search spaces: the values that each hyperparameter may take, and when it applies."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ..records import Params

if TYPE_CHECKING:
    from numpy.random import Generator

REFERENCE = re.compile(r"\$\{model\.(?P<family>[^.}]+)\.space\.(?P<name>[^}]+)\}")


@dataclass(frozen=True)
class Choice:
    """One of some values. A pinned hyperparameter is a choice of one."""

    values: Sequence[Any]

    def draw(self, rng: Generator) -> Any:
        return self.values[int(rng.integers(len(self.values)))]

    def extremes(self) -> Sequence[Any]:
        return self.values if len(self.values) <= 1000 else [self.values[0], self.values[-1]]

    def nearest(self, value: Any) -> Any:
        if value in self.values:
            return self.values[self.values.index(value)]  # 1 and 1.0 would be two configurations
        if all(type(other) in (int, float) for other in [value, *self.extremes()]):
            return min(self.extremes(), key=lambda other: abs(other - value))
        return self.values[0]


@dataclass(frozen=True)
class Interval:
    """Any number from `low` to `high`, both included."""

    low: float
    high: float
    log: bool = False
    whole: bool = False

    def draw(self, rng: Generator) -> float:
        high = self.high + self.whole
        value = math.exp(rng.uniform(math.log(self.low), math.log(high))) if self.log else rng.uniform(self.low, high)
        return min(max(math.floor(value) if self.whole else value, self.low), self.high)

    def extremes(self) -> Sequence[float]:
        return [self.low, self.high]

    def nearest(self, value: Any) -> Any:
        return min(max(value, self.low), self.high) if type(value) in (int, float) else self.steps(3).values[1]

    def steps(self, count: int) -> Choice:
        """Evenly spaced on its scale, with both ends."""
        shares = [step / (count - 1) for step in range(count)]
        values = [
            self.low * (self.high / self.low) ** s if self.log else self.low + (self.high - self.low) * s
            for s in shares
        ]
        tidy = [
            round(value) if self.whole else min(max(float(f"{value:.6g}"), self.low), self.high) for value in values
        ]
        return Choice(list(dict.fromkeys(tidy)))


Domain = Choice | Interval


@dataclass(frozen=True)
class Space:
    domains: Mapping[str, Domain]
    defaults: Params = field(default_factory=dict)
    # A hyperparameter named here applies only while the others have one of the listed values.
    when: Mapping[str, Mapping[str, Sequence[Any]]] = field(default_factory=dict)
    # Hyperparameters that follow others: text with one or more of REFERENCE.
    references: Mapping[str, str] = field(default_factory=dict)

    def default(self) -> Params:
        """The family's default configuration, moved into the space."""
        return self.active({name: domain.nearest(self.defaults.get(name)) for name, domain in self.domains.items()})

    def draw(self, rng: Generator) -> Params:
        return self.active({name: self.domains[name].draw(rng) for name in sorted(self.domains)})

    @property
    def searched(self) -> dict[str, Domain]:
        return {name: each for name, each in self.domains.items() if isinstance(each, Interval) or len(each.values) > 1}

    @property
    def size(self) -> float:
        """At most this many configurations."""
        domains = [domain for name, domain in self.domains.items() if self.can_apply(name)]
        return math.prod(len(each.values) if isinstance(each, Choice) else math.inf for each in domains)

    def as_grid(self, points: int) -> Space:
        domains = {
            name: each.steps(points) if isinstance(each, Interval) else each for name, each in self.domains.items()
        }
        return replace(self, domains=domains)

    def active(self, params: Params) -> Params:
        """With the references resolved, and without the hyperparameters that do not apply."""
        params = params | {name: _resolve_references(text, params) for name, text in self.references.items()}
        values = self.defaults | params

        def has_value(name: str, allowed: Sequence[Any]) -> bool:
            return values.get(name) in allowed

        return {name: params[name] for name in (*self.domains, *self.references) if self._applies(name, has_value)}

    def can_apply(self, name: str) -> bool:
        def can_have_value(name: str, allowed: Sequence[Any]) -> bool:
            domain = self.domains.get(name, Choice([self.defaults.get(name)]))
            return name in self.references or any(domain.nearest(value) == value for value in allowed)

        return self._applies(name, can_have_value)

    def list_conditions(self, name: str) -> list[tuple[str, Sequence[Any]]]:
        """A rule for a node, such as `scheduler`, holds for everything in it."""
        rules = (rule for key, rule in self.when.items() if name == key or name.startswith(f"{key}."))
        return [condition for rule in rules for condition in rule.items()]

    def _applies(self, name: str, is_met: Callable[[str, Sequence[Any]], bool]) -> bool:
        """A condition on a hyperparameter that does not apply itself is not met."""
        return all(
            is_met(other, allowed) and self._applies(other, is_met) for other, allowed in self.list_conditions(name)
        )


def _resolve_references(text: str, params: Params) -> Any:
    def get_value(match: re.Match[str]) -> Any:
        return params[match["name"].replace("[", ".[")]

    whole = REFERENCE.fullmatch(text)
    return get_value(whole) if whole else REFERENCE.sub(lambda match: str(get_value(match)), text)
