"""`--config FILE` and `--config.FIELD=VALUE`, with plain errors for mistakes in either."""

import json
import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import flags
from ml_collections import ConfigDict, config_flags

from fairjax import fair, migrate
from fairjax.errors import InputError, suggest
from fairjax.experiments import private_trees, searches, training
from fairjax.fair.config import checked, with_tuples


def load(path: str | Path) -> ConfigDict:
    """What a Python file's `get_config()` returns, or the JSON config that a run has written."""
    if not Path(path).is_file():
        raise InputError(f"There is no config file {path}. Check the name.")
    if Path(path).suffix == ".json":
        return _from_json(Path(path))
    try:
        config = runpy.run_path(str(path))["get_config"]()
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(
            f"The config file {path} failed with {cause} (it must define get_config(), and set "
            "only fields that exist)."
        ) from None
    if not isinstance(config, ConfigDict):
        raise InputError(f"get_config() in {path} gave no ConfigDict. Make it return one.")
    return config.lock()


def _from_json(path: Path) -> ConfigDict:
    try:
        content = with_tuples(migrate.saved_config(json.loads(path.read_bytes())))
        # JSON has no types for the fields that are unset, and the defaults do.
        config = _defaults_for(content)
        with config.unlocked():
            config.update(content)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} holds no config: {error}. Name a run's config.json.") from None
    return config.lock()


def _defaults_for(content: dict[str, Any]) -> ConfigDict:
    if "k" in content:
        return training.default_config("", k=2)
    return private_trees.default_config() if "epsilons" in content else searches.tree_config("")


def for_clustering(path: str | None, arguments: Sequence[str]) -> ConfigDict:
    """The settings of `fair.fit` from any config file, and then from the arguments."""
    return override(fair.with_parts(checked(load(path)) if path else {}), arguments)


def override(config: ConfigDict, arguments: Sequence[str]) -> ConfigDict:
    """Applies `--config.FIELD=VALUE` arguments, which ml_collections parses by the field's type."""
    known = _field_names(config)
    for argument in arguments:
        flag = argument.partition("=")[0]
        name = flag.removeprefix("--config.").removeprefix("--noconfig.")
        if flag.startswith("--") and name not in known:
            raise InputError(f"There is no config field {name!r}. {suggest(name, known)}")

    values, argv = flags.FlagValues(), ["fairjax", *arguments]
    holder = config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=argv)
    try:
        stray = values(argv)[1:]
    except (flags.Error, TypeError, ValueError) as error:
        raise InputError(f"{error}. Give --config.FIELD=VALUE, in the field's type.") from None
    if stray:
        raise InputError(f"Unexpected argument {stray[0]!r}. Give --config.FIELD=VALUE.")
    return holder.value


def _field_names(config: ConfigDict) -> list[str]:
    names = []
    for name, value in config.items():
        is_section = isinstance(value, ConfigDict)
        names += [f"{name}.{inner}" for inner in _field_names(value)] if is_section else [name]
    return names
