"""Command-line overrides. They follow Hydra's grammar, except that paths and column names need no quoting."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ..errors import InputError, suggest
from .grammar import parse_value
from .settings import Settings

TEXT_KEYS = {"seal.ledger", "cluster.address", "track.uri", "track.experiment", "hydra.run.dir", "hydra.sweep.dir"} | {
    f"data.{key}"
    for keys in [
        ("path", "test_path", "target", "id", "group", "time", "time_format", "weight", "positive"),
        ("delimiter", "decimal", "thousands", "encoding", "sheet"),
    ]
    for key in keys
}
COLUMN_LIST_KEYS = {"data.drop", "data.categorical", "data.numeric", "data.dates", "data.transform_columns"}
_NODE_KEYS = {"data.transform", "data.dataset", "data.collate", "data.augment"}
_OVERRIDE = re.compile(r"(?P<prefix>~|\+{0,2})(?P<key>[\w./@-]+)(?:=(?P<text>.*))?", re.DOTALL)


@dataclass(frozen=True)
class Override:
    action: Literal["set", "delete"]
    key: str
    text: str

    @classmethod
    def parse(cls, argument: str) -> Override:
        match = _OVERRIDE.fullmatch(argument)
        if match is None or (match["text"] is None and match["prefix"] != "~"):
            hint = (
                f" To name a table, write data.path={argument}"
                if re.search(r"\.(csv|tsv|parquet|xlsx|jsonl|arrow|gz|zip)$", argument)
                else ""
            )
            raise InputError(f"'{argument}' is not an override. Write KEY=VALUE, in quotes if it has spaces.{hint}")
        return cls("delete" if match["prefix"] == "~" else "set", match["key"], match["text"] or "")

    def names(self) -> list[str]:
        """The text as a list, with or without brackets: [a,b c,'d,e']."""
        text = self.text.strip()
        text = text[1:-1] if text.startswith("[") and text.endswith("]") else text
        quote = "'" if re.search(r"(^|,)\s*'.*'\s*(,|$)", text) else '"'
        cells = next(csv.reader([text.replace("\n", " ")], quotechar=quote, skipinitialspace=True))
        return [cell.strip() for cell in cells if cell.strip()]

    def value(self, config_keys: Collection[str] = ()) -> Any:
        """`config_keys` are the top-level keys that may be interpolated, besides those of the settings."""
        if self.key in TEXT_KEYS:
            if len(self.text) > 1 and self.text[0] == self.text[-1] and self.text[0] in "'\"":
                return _escaped(self.text[1:-1], config_keys)
            return None if self.text == "null" else _escaped(self.text, config_keys)
        if self.key in COLUMN_LIST_KEYS:
            return [] if self.text == "null" else [_escaped(name, config_keys) for name in self.names()]
        if self.key in _NODE_KEYS and re.fullmatch(r"\w+(\.\w+)+", self.text):
            return {"_target_": self.text}
        in_space = re.fullmatch(r"model\.[^.]+\.space\..+", self.key)
        if in_space and re.match(r"\s*\w*\s*\(", self.text):
            return self.text  # the search grammar reads it, as it does YAML
        parsed = parse_value(self.key, self.text, "Check its brackets, and put quotes around text with other signs.")
        if not parsed.is_sweep_override():
            return parsed.value()
        if in_space:
            return self.text
        values = list(parsed.sweep_string_iterator())[:20] if parsed.is_discrete_sweep() else ["A", "B"]
        raise several_values(self.key, self.text, values)


def several_values(key: str, text: str, values: Sequence[str]) -> InputError:
    return InputError(
        f"{key}={text}: one run searches only the keys under model.NAME.space. "
        f"To make a run for each value: sweeps run -m ... {key}={','.join(values)}"
    )


def as_list(names: Sequence[str]) -> str:
    """What `Override.names` reads back."""
    quoted = ('"' + name.replace('"', '""') + '"' if set(name) & set(",'\"") else name for name in names)
    return f"[{','.join(quoted)}]"


def _escaped(text: str, config_keys: Collection[str]) -> str:
    """In a path or a name, only a resolver or a key of the config is an interpolation. Any other ${ is text."""
    nodes, leaves = ("|".join(map(re.escape, [*ours, *config_keys])) for ours in (Settings.model_fields, ["seed"]))
    return re.sub(rf"(?<!\\)\$\{{(?!(oc\.\w+:|now:|({nodes})\.|({leaves})\}}))", r"\\${", text)


def apply(config: DictConfig, overrides: Sequence[Override]) -> None:
    """In order. A key is added with or without +, and validation then names the ones that mean nothing."""
    top_level = {*map(str, config), *(override.key.partition(".")[0] for override in overrides)}
    user_keys = top_level - {*Settings.model_fields, "hydra"}
    for override in overrides:
        key, (parent_key, _, last) = override.key, override.key.rpartition(".")
        _refuse_family_out_of_sweep(config, override)
        try:
            if override.action == "set":
                value = override.value(user_keys)
                OmegaConf.update(config, key, value, merge=isinstance(value, dict), force_add=True)
                continue
            parent = OmegaConf.select(config, parent_key) if parent_key else config
        except OmegaConfBaseException as error:
            raise InputError(f"{key}={override.text} cannot be set: {str(error).splitlines()[0]}.") from None
        keys = [str(name) for name in parent] if isinstance(parent, DictConfig) else []
        if last not in keys:
            raise InputError(f"~{key}: there is no such key to remove. {suggest(last, keys)}")
        del parent[last]


def _refuse_family_out_of_sweep(config: DictConfig, override: Override) -> None:
    section, name, *rest = [*override.key.split("."), ""]
    families = [str(family) for family in config.get("model") or {}]
    if section == "model" and name and name not in families and rest[:1] != ["_target_"]:
        if rest == [""]:
            having = [family for family in families if name in (config.model[family].get("space") or {})]
            example = f"model.{(having or families or ['mlp'])[0]}.space.{name}={override.text}"
            raise InputError(f"{override.key}={override.text}: hyperparameters belong to a family. Write {example}")
        raise InputError(
            f"{override.key}={override.text}: '{name}' is not a family of this sweep. {suggest(name, families)} "
            f"To add a family, list it: 'model=[{','.join([*families, 'NAME'])}]'."
        )


def resolve(config: DictConfig) -> dict[str, Any]:
    try:
        resolved = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{error.full_key} has no value: {reason}. Set it, or what it refers to.") from None
    assert isinstance(resolved, dict)
    return {str(key): value for key, value in resolved.items()}


def unresolved(config: dict[str, Any]) -> DictConfig:
    """A resolved config made ready for more overrides, with its text kept as text."""

    def escape(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: escape(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [escape(inner) for inner in value]
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value

    return DictConfig(escape(config))
