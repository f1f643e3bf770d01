"""The composed config as typed objects. Defaults and meanings are in conf/base.yaml."""

from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FieldSerializationInfo,
    ModelWrapValidatorHandler,
    PrivateAttr,
    field_serializer,
    model_validator,
)

from .. import metric_names
from ..errors import suggest

READER_OPTIONS = ("delimiter", "decimal", "thousands", "encoding", "skip_rows", "quotes", "sheet", "memory_gb")
MOST_TRIALS, _USUAL_TRIALS = 1_000_000, 40
NO_COLUMN = "none"  # as data.group or data.time, it states that the rows are independent
# YAML reads a column named 2024 or a class named true as a number or a boolean.
Text = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int | float) else v)]
Node = Annotated[dict[str, Any] | None, BeforeValidator(lambda v: {"_target_": v} if isinstance(v, str) else v)]
Mark = Annotated[str, Field(min_length=1, max_length=1)]


def _count_or(key: str, *words: str) -> BeforeValidator:
    def checked(value: Any) -> Any:
        if value not in words and not (type(value) is int and value > 0):
            raise ValueError(f"{key}={value}: give a number of folds, 1 or more, or {' or '.join(words)}.")
        return value

    return BeforeValidator(checked)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Data(Section):
    path: Text | None = None
    target: Text | None = None
    task: Literal["classification", "binary", "multiclass", "regression"] | None = None
    drop: list[Text] = []
    categorical: list[Text] = []
    numeric: list[Text] = []
    dates: list[Text] = []
    id: Text | None = None
    group: Text | None = None
    time: Text | None = None
    time_format: str | None = None
    day_first: bool | None = None
    weight: Text | None = None
    positive: Text | None = None
    test_path: Text | None = None
    delimiter: Annotated[str, Field(pattern=r"^([ -~\t]|\\t|tab)$")] | None = None
    decimal: Mark | None = None
    thousands: Mark | None = None
    encoding: str | None = None
    skip_rows: int | None = Field(None, ge=0, le=10_000)
    quotes: bool | None = None
    sheet: Text | None = None
    memory_gb: float | None = Field(None, gt=0)
    shape: list[Annotated[int, Field(ge=1)]] = []
    transform: Node = None
    transform_columns: list[Text] = []
    loader: dict[str, Any] | None = None
    dataset: Node = None
    collate: Node = None
    augment: Node = None
    sample: bool = False
    reader: str
    # The keys that were given as NO_COLUMN. Their attributes are None, so they always hold a column's name or None.
    _independent_keys: frozenset[str] = PrivateAttr(frozenset())

    @model_validator(mode="wrap")
    @classmethod
    def _parse_no_column(cls, value: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(value, dict):
            return handler(value)
        keys = frozenset(key for key in ("group", "time") if value.get(key) == NO_COLUMN)
        data = handler(value | dict.fromkeys(keys))
        data._independent_keys = keys
        return data

    @field_serializer("group", "time")
    def _serialize_no_column(self, column: str | None, info: FieldSerializationInfo) -> str | None:
        return NO_COLUMN if column is None and info.field_name in self._independent_keys else column

    def is_stated_independent(self, key: str) -> bool:
        """Whether data.group or data.time, by `key`, was given as NO_COLUMN."""
        return key in self._independent_keys

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.path is not None and self.loader is not None:
            raise ValueError(f"data.path={self.path}, but the data config has a loader of its own. Give only one.")
        if self.sample and self.loader is None:
            raise ValueError("data.sample=true is only for the tables of a data.loader. Leave it out.")
        for key, needed in [("transform_columns", "transform"), ("collate", "dataset"), ("augment", "dataset")]:
            if getattr(self, key) and not getattr(self, needed):
                raise ValueError(f"data.{key} is set, but data.{needed} is not. Set both, or neither.")
        if len(kinds := [f"data.{key}" for key in ("shape", "transform", "dataset") if getattr(self, key)]) > 1:
            raise ValueError(f"{' and '.join(kinds)} cannot be combined. Leave one out.")
        for key in ("transform", "dataset", "collate", "augment"):
            if getattr(self, key) is not None and "_target_" not in getattr(self, key):
                raise ValueError(f"data.{key} needs a class or function: data.{key}._target_=module.name")
        if self.decimal and self.decimal == self.thousands:
            raise ValueError(f"data.decimal and data.thousands are both '{self.decimal}'. Change one of them.")
        return self

    @property
    def reader_options(self) -> dict[str, Any]:
        return self.model_dump(include=set(READER_OPTIONS))


class Seal(Section):
    fraction: float = Field(ge=0, le=0.9)
    ledger: Text | None = None
    reseal: bool = False
    new_rows: bool = False


class OwnAsha(Section):
    min_epochs: int | None = Field(None, ge=1)
    max_epochs: int | None = Field(None, ge=1)
    factor: int | None = Field(None, ge=2)
    patience: int | None = Field(None, ge=1)
    folds: Annotated[int | Literal["all"], _count_or("model.NAME.asha.folds", "all")] | None = None


class Model(Section):
    target: str = Field(alias="_target_")
    space: dict[str, Any] = {}
    when: dict[str, dict[str, Any]] = {}
    asha: OwnAsha = OwnAsha()


class CV(Section):
    name: Literal["auto", "kfold", "holdout", "shuffle", "bootstrap", "loo", "rotating"]
    folds: int | None = Field(None, ge=2, le=1000)
    repeats: int | None = Field(None, ge=1, le=1000)
    fraction: float = Field(0.2, gt=0, le=0.9)
    gap: int = Field(0, ge=0)


def _refuse_unknown_metric(setting: str, name: str) -> None:
    if name not in metric_names.NAMES:
        raise ValueError(f"{setting}: there is no metric '{name}'. {suggest(name, metric_names.NAMES)}")


class Select(Section):
    metric: str
    rule: Literal["best", "one_se"]

    @model_validator(mode="after")
    def _is_known(self) -> Self:
        _refuse_unknown_metric(f"select.metric={self.metric}", self.metric)
        return self


class Final(Section):
    require: dict[str, float] = {}
    threshold: Any = None
    model: Literal["auto", "refit", "average"] = "auto"
    refit_all: bool = False
    allow_columns: Annotated[list[Text], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = []

    @model_validator(mode="after")
    def _is_known(self) -> Self:
        for name, bound in self.require.items():
            _refuse_unknown_metric(f"final.require.{name}={bound:g}", name)
            if name in metric_names.CLASSIFICATION and not 0 <= bound <= 1:
                raise ValueError(f"final.require.{name}={bound:g}: this metric lies between 0 and 1. Write 90% as 0.9.")
        is_probability = isinstance(self.threshold, float) and 0 < self.threshold < 1
        if not is_probability and self.threshold not in (None, *metric_names.BY_THRESHOLD):
            raise ValueError(
                f"final.threshold={self.threshold}: give a probability between 0 and 1, or the metric to tune it "
                f"for: {', '.join(metric_names.BY_THRESHOLD)}."
            )
        return self


class Search(Section):
    name: Literal["tpe", "random", "grid"]
    trials: int | None = Field(None, ge=1, le=MOST_TRIALS)
    seconds: float | None = Field(None, gt=0)
    points: int = Field(3, ge=2, le=1000)
    deterministic: bool | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.deterministic and self.seconds is not None:
            raise ValueError(
                f"search.seconds={self.seconds:g} makes the result depend on timing, which search.deterministic=true "
                "rules out. Use search.trials for a deterministic run."
            )
        return self

    @property
    def most_trials(self) -> int:
        """Of each family."""
        return self.trials or (_USUAL_TRIALS if self.seconds is None and self.name != "grid" else MOST_TRIALS)


class Asha(Section):
    min_epochs: int = Field(ge=1)
    max_epochs: int = Field(ge=1)
    factor: int = Field(ge=2)
    patience: int | None = Field(None, ge=1)
    folds: Annotated[int | Literal["auto", "all"], _count_or("asha.folds", "auto", "all")] = "all"


class Train(Section):
    precision: Literal["fp32", "bf16"]
    checkpoint_seconds: float = Field(gt=0)
    timeout_seconds: float = Field(gt=0)
    # Runs of formats 1 to 3 do not store this key, and go on with the values that they were started with.
    module_defaults: dict[Literal["schedule", "scheduler_interval", "lr"], str | float] = {
        "lr": 0.004,
        "schedule": "annealed",
        "scheduler_interval": "epoch",
    }


class Cluster(Section):
    name: Literal["local", "attach"]
    address: str | None = None
    cpus: float = Field(ge=0.01)
    gpus: float | None = Field(None, ge=0)
    workers: int | None = Field(None, ge=1)
    wait_seconds: float = Field(gt=0)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.gpus is not None and self.gpus > 1:
            raise ValueError(
                f"cluster.gpus={self.gpus:g} would leave GPUs idle, since a pack trains on one. Set it to 1 or less: "
                "trials and their folds are spread over all of the cluster's GPUs."
            )
        if self.cpus > 1 and not self.cpus.is_integer():
            raise ValueError(f"cluster.cpus={self.cpus:g}: above 1, Ray gives whole CPUs. Set {round(self.cpus)}.")
        if self.name == "local" and self.address is not None:
            raise ValueError(f"cluster.address={self.address} names a running cluster. Add cluster=attach to use it.")
        return self


class Track(Section):
    name: Literal["none", "tensorboard", "mlflow"] = "none"
    uri: Text | None = None
    experiment: Text | None = None


class Settings(Section):
    data: Data
    seal: Seal
    model: dict[str, Model] = Field(min_length=1)
    cv: CV
    search: Search
    asha: Asha
    select: Select
    final: Final
    train: Train
    cluster: Cluster
    track: Track = Field(default_factory=Track)
    seed: int = Field(ge=0, lt=2**63)

    @model_validator(mode="after")
    def _splits_can_be_made(self) -> Self:
        cv, data = self.cv, self.data
        repeated = cv.name in ("auto", "kfold") and (cv.repeats or 1) > 1
        if data.time is not None and (repeated or cv.name not in ("auto", "kfold", "holdout")):
            raise ValueError(
                f"{f'cv.repeats={cv.repeats}' if repeated else f'cv={cv.name}'} would train on rows that are later "
                f"than those it validates on, which data.time={data.time} forbids. Use cv=kfold without repeats, "
                "whose folds then chain forward, or cv=holdout."
            )
        if data.group is not None and cv.name == "loo":
            raise ValueError(
                f"cv=loo leaves out single rows, which would split the groups of data.group={data.group}. Use "
                "cv=kfold: with cv.folds set to the number of development groups, it leaves out one group at a time."
            )
        if data.time is None and self.final.refit_all:
            raise ValueError(
                "final.refit_all=true needs data.time: without it the test rows are no more recent than the "
                "development rows. Set final.refit_all=false."
            )
        if data.time is None and cv.gap:
            raise ValueError(f"cv.gap={cv.gap} needs the column of times. Name it with data.time=COLUMN.")
        if cv.name == "loo" and self.select.metric not in metric_names.ROW_MEANS:
            raise ValueError(
                f"select.metric={self.select.metric} cannot be measured on the single row of a fold of cv=loo. "
                f"Use cv=kfold, or one of: {', '.join(metric_names.ROW_MEANS)}."
            )
        return self

    @property
    def deterministic(self) -> bool:
        usual = self.cluster.name == "local" and self.search.seconds is None
        return usual if self.search.deterministic is None else self.search.deterministic

    def asha_of(self, family: str) -> Asha:
        return self.asha.model_copy(update=self.model[family].asha.model_dump(exclude_none=True))

    def changed(self, section: str, **values: Any) -> Settings:
        return self.model_copy(update={section: getattr(self, section).model_copy(update=values)})

    def to_config(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True)

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.to_config(), sort_keys=False, allow_unicode=True)
