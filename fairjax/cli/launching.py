"""The flags and error handling of every launch script."""

import sys
from collections.abc import Callable
from pathlib import Path

from absl import app, flags, logging
from ml_collections import ConfigDict

from fairjax.cli import configs, runtime
from fairjax.errors import InputError


def launch(
    experiment: Callable[[ConfigDict, str, bool], None], default_config: Path | None = None
) -> None:
    """Runs `experiment(config, workdir, overwrite)` as an absl app."""
    path = flags.DEFINE_string(
        "config",
        None if default_config is None else str(default_config),
        "Config file; --config.FIELD=VALUE sets a field.",
        module_name=sys.argv[0],
    )
    workdir = flags.DEFINE_string("workdir", None, "Where to write.", module_name=sys.argv[0])
    overwrite = flags.DEFINE_bool(
        "overwrite", False, "Replace an earlier result there.", module_name=sys.argv[0]
    )

    def main(argv: list[str]) -> None:
        with runtime.plain_messages():
            if path.value is None or workdir.value is None:
                raise InputError(f"Give {'' if path.value else '--config=FILE and '}--workdir=DIR.")
            if not flags.FLAGS["verbosity"].present:
                logging.set_verbosity(logging.WARNING)
            runtime.cache_compiled_code()
            config = configs.override(configs.load(path.value), argv[1:])
            experiment(config, workdir.value, overwrite.value)

    app.run(main, flags_parser=lambda argv: flags.FLAGS(argv, known_only=True))
