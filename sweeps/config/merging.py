"""Hydra's loader, which also refuses files whose keys would be merged away or ignored."""

from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import IConfigRepository
from hydra.core.default_element import ResultDefault
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf

from ..errors import InputError
from .nested import flatten

OUTPUT_KEYS = ("hydra.run.dir", "hydra.sweep.dir")
HYDRA_KEY_REMEDY = (
    "Hydra only composes the config here, so leave this out. Use model.NAME.space for what is searched, --out for the "
    "run's folder, search= for the sampler, cluster= for the launcher, --config-dir for more files."
)


class CheckingLoader(ConfigLoaderImpl):
    def _compose_config_from_defaults_list(self, defaults: list[ResultDefault], repo: IConfigRepository) -> DictConfig:
        self._parents = {default.config_path: default.parent for default in defaults}
        self._options: dict[str, str] = {}  # the option of the group `model` that defines each family
        return super()._compose_config_from_defaults_list(defaults, repo)

    def _load_single_config(self, default: ResultDefault, repo: IConfigRepository) -> ConfigResult:
        result, path = super()._load_single_config(default, repo), str(default.config_path)
        content: Any = None if path.startswith("hydra/") else OmegaConf.to_container(result.config)
        if not isinstance(content, dict):
            return result
        for key in flatten({"hydra": content["hydra"]} if content.get("hydra") else {}):
            if key not in OUTPUT_KEYS:
                raise InputError(f"{path}.yaml sets {key}: {HYDRA_KEY_REMEDY}")
        parent = default.parent
        while parent and parent != path and parent.startswith("model/"):
            path, parent = parent, self._parents.get(parent)
        is_option = path.startswith("model/") and isinstance(content.get("model"), dict)
        for family in content["model"] if is_option else ():
            if self._options.setdefault(family, path) != path:
                raise InputError(_describe_collision(family, self._options[family], path))
        return result


def _describe_collision(family: str, first_path: str, second_path: str) -> str:
    return (
        f"{first_path}.yaml and {second_path}.yaml both define the family '{family}', and would be merged into one. "
        "Choose only one, or give the other its own name at its top level, as in  "
        f"{family}_2: {{_target_: ..., space: ...}}"
    )
