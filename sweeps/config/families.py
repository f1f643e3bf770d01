"""The configured families, imported and with their spaces checked."""

import importlib
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from pydantic import ValidationError

from ..errors import InputError, suggest
from ..family import AnyFamily, Family, Fold, Schema
from ..records import Params
from .grammar import parse_domain
from .instances import get_result_class, import_target
from .nested import flatten, targets
from .settings import Settings
from .space import REFERENCE, Choice, Domain, Interval, Space
from .validation import describe_problem

_MOST_GRID_POINTS = 100_000


@dataclass(frozen=True)
class SearchedFamily:
    family: AnyFamily
    space: Space


def load_family(
    key: str,
    target: str,
    space: Collection[str] = (),
    max_epochs: int = 1,
    module_defaults: Mapping[Any, Any] | None = None,
) -> AnyFamily:
    """A torch module or a scikit-learn estimator is wrapped in the family for its kind. Only training needs the last
    three arguments."""
    imported = import_target(key, target)
    cls = get_result_class(imported)
    if isinstance(imported, type) and issubclass(imported, Family):
        try:
            family: AnyFamily = imported()
        except TypeError as error:
            raise InputError(f"{key}={target} is not a whole family: {error}.") from error
    elif cls and "torch" in sys.modules and issubclass(cls, sys.modules["torch"].nn.Module):
        module = importlib.import_module("sweeps_models.own.module")
        family = module.OwnModule(target, space, max_epochs, module_defaults or {})
    elif hasattr(cls, "fit") and hasattr(cls, "get_params"):
        family = importlib.import_module("sweeps_models.own.estimator").OwnEstimator(target)
    else:
        raise InputError(
            f"{key}={target} is not a model family. Name a torch.nn.Module, a scikit-learn estimator, a function whose "
            "return annotation is one of those, or a subclass of sweeps.family.Family."
        )
    return family


def load_configured_family(name: str, settings: Settings) -> AnyFamily:
    model, max_epochs = settings.model[name], settings.asha_of(name).max_epochs
    key, space = f"model.{name}._target_", flatten(model.space)
    return load_family(key, model.target, space, max_epochs, settings.train.module_defaults)


def load_families(settings: Settings) -> dict[str, SearchedFamily]:
    families = {name: _searched(name, settings) for name in settings.model}
    for name, searched in families.items():
        if settings.data.weight is not None and not searched.family.uses_weights:
            raise InputError(
                f"data.weight={settings.data.weight}, but the family {name} does not train with weights. Leave one of "
                "them out. Your own family can heed Fold.weights and set uses_weights = True."
            )
        if settings.data.dataset is not None and not searched.family.reads_datasets:
            raise InputError(f"The family {name} needs a table, not data.dataset. Use model=cnn, or your own module.")
    return families


def validate_families(
    families: dict[str, SearchedFamily], schema: Schema, get_sample: Callable[[], tuple[Fold, Schema]]
) -> None:
    """`get_sample` encodes a few development rows. Their schema includes the outputs of data.transform."""
    for name, searched in families.items():
        family = searched.family
        for params in (family.hyperparameters(**values) for values in _list_class_choices(searched.space)):
            if objection := family.objection(params, schema):
                raise InputError(f"The family {name} cannot learn from this data. {objection}")
            if problem := family.check_trainable(params, get_sample):
                raise InputError(f"The family {name} cannot be trained as it is written. {problem}")


def _list_class_choices(space: Space) -> list[Params]:
    """The default configuration, and it with each other option of a searched `_target_`."""
    default = {name: domain.nearest(space.defaults.get(name)) for name, domain in space.domains.items()}
    configurations = [space.active(default)]
    for name, domain in space.searched.items():
        for value in domain.extremes():
            if any(targets({name.rpartition(".")[2]: value})):
                # With the values under which it applies.
                enabling = {other: allowed[0] for other, allowed in space.list_conditions(name) if other in default}
                configurations.append(space.active(default | enabling | {name: value}))
    return [each for index, each in enumerate(configurations) if each not in configurations[:index]]


def _searched(family_name: str, settings: Settings) -> SearchedFamily:
    key, model = f"model.{family_name}", settings.model[family_name]
    written, family = flatten(model.space), load_configured_family(family_name, settings)
    references = {name: value for name, value in written.items() if isinstance(value, str) and REFERENCE.search(value)}
    for target in targets(model.space):
        import_target(f"{key}.space: _target_", target)
    named = [(f"space.{name}={value}", name) for name, value in written.items()]
    named += [(f"when.{name}={rule}", other) for name, rule in model.when.items() for other in (name, *rule)]
    for setting, name in named if (valid := family.names()) is not None else ():
        if (root := name.partition(".")[0]) not in (valid or ()):
            raise InputError(
                f"{key}.{setting}: the family has no hyperparameter '{root}'. {suggest(root, valid or ())}"
            )
    space = Space(
        domains={
            name: parse_domain(f"{key}.space.{name}", value)
            for name, value in written.items()
            if name not in references
        },
        references=references,
        defaults=family.defaults(),
        when={
            name: {other: values if isinstance(values, list) else [values] for other, values in rule.items()}
            for name, rule in model.when.items()
        },
    )
    try:
        TopologicalSorter({name: dict(space.list_conditions(name)) for name in (*written, *space.when)}).prepare()
    except CycleError as error:
        raise InputError(f"{key}.when has a cycle: {' -> '.join(error.args[1])}. Remove one of its rules.") from None
    followers = {name: Choice([value]) for name, value in space.default().items() if name in references}
    for name, domain in (followers | dict(space.domains)).items():
        _check_domain(f"{key}.space", name, written[name], domain, family, space)
    search = settings.search
    if search.name == "grid":
        space = space.as_grid(search.points)
        if space.size > _MOST_GRID_POINTS and search.trials is None and search.seconds is None:
            raise InputError(
                f"search=grid has {space.size:,.0f} points for {key}, and the limit is {_MOST_GRID_POINTS:,}. Lower "
                "search.points, pin some hyperparameters, or take a sample of the grid with search.trials."
            )
    return SearchedFamily(family, space)


def _check_domain(key: str, name: str, written: Any, domain: Domain, family: AnyFamily, space: Space) -> None:
    setting = f"{key}.{name}={written}"
    field = family.hyperparameters.model_fields.get(name)
    if isinstance(domain, Interval) and not domain.whole and field and field.annotation in (int, int | None):
        raise InputError(f"{setting}: {name} is a whole number. Write int({written}).")
    for value in domain.extremes():
        try:
            family.hyperparameters(**space.default() | {name: value})
        except ValidationError as error:
            for problem in error.errors():
                if problem["type"] == "missing":
                    raise InputError(describe_problem(f"{key}.{problem['loc'][0]}", problem)) from None
                if problem["loc"][:1] != (name,):
                    continue  # another hyperparameter's turn will come
                if isinstance(value, list):
                    options = ",".join(map(str, value))
                    raise InputError(f"{setting} pins a list. To search its values, write choice({options}).") from None
                whole = "" if domain == Choice([value]) else f"{setting} includes a value that is not valid. "
                raise InputError(whole + describe_problem(f"{key}.{name}", problem)) from None
