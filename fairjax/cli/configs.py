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
    """Loads a config file.

    Args:
        path: A Python file that defines `get_config()`, or the config.json that a run has written.

    Returns:
        The config, locked against new fields.

    Raises:
        InputError: If the file is absent, fails or gives no config.
    """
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
    """The default config of the experiment that wrote these fields."""
    if "k" in content:
        return training.default_config("", k=2)
    if "epsilons" in content:
        return private_trees.default_config()
    return searches.tree_config("")


def for_clustering(path: str | None, arguments: Sequence[str]) -> ConfigDict:
    """Builds the config of `fairjax cluster`.

    Args:
        path: A config file, or None for the defaults.
        arguments: `--config.FIELD=VALUE` arguments, which override the file.

    Returns:
        The settings for `fair.fit`.
    """
    settings = checked(load(path)) if path else {}
    return override(fair.with_parts(settings), arguments)


def override(config: ConfigDict, arguments: Sequence[str]) -> ConfigDict:
    """Sets fields of a config from the command line.

    Args:
        config: The config to change.
        arguments: `--config.FIELD=VALUE` arguments. ml_collections parses each by its type.

    Returns:
        The config with the new values.

    Raises:
        InputError: If a field is unknown, a value has the wrong type, or an argument is no flag.
    """
    known = _field_names(config)
    for argument in arguments:
        flag = argument.partition("=")[0]
        name = flag.removeprefix("--config.").removeprefix("--noconfig.")
        if flag.startswith("--") and name not in known:
            raise InputError(f"There is no config field {name!r}. {suggest(name, known)}")

    values = flags.FlagValues()
    argv = ["fairjax", *arguments]
    holder = config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=argv)
    try:
        stray = values(argv)[1:]
    except (flags.Error, TypeError, ValueError) as error:
        raise InputError(f"{error}. Give --config.FIELD=VALUE, in the field's type.") from None
    if stray:
        raise InputError(f"Unexpected argument {stray[0]!r}. Give --config.FIELD=VALUE.")
    return holder.value


def _field_names(config: ConfigDict) -> list[str]:
    """The dotted names of all the fields."""
    names = []
    for name, value in config.items():
        if isinstance(value, ConfigDict):
            names += [f"{name}.{inner}" for inner in _field_names(value)]
        else:
            names.append(name)
    return names
