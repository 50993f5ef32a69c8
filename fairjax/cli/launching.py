"""The flags and error handling of every launch script."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from absl import app, flags, logging
from ml_collections import ConfigDict

from fairjax._runtime import hosts
from fairjax.cli import configs, runtime
from fairjax.errors import InputError


def launch(
    experiment: Callable[[ConfigDict, str, bool], str],
    *,
    default_config: Path | None = None,
    several_hosts: bool = False,
) -> None:
    """Runs `experiment(config, workdir, overwrite)` as an absl app, and prints what it returns."""
    own: Any = {"module_name": sys.argv[0]}  # So that --help lists them.
    default = None if default_config is None else str(default_config)
    flags.DEFINE_string(
        "config", default, "Python or JSON file; --config.FIELD=VALUE sets a field.", **own
    )
    flags.DEFINE_string("workdir", None, "Where to write, and to go on from.", **own)
    flags.DEFINE_bool("overwrite", False, "Remove an earlier run there, and start again.", **own)
    if several_hosts:
        flags.DEFINE_bool("distributed", False, "Join the other tasks of Slurm or mpirun.", **own)
        flags.DEFINE_string("coordinator_address", None, "Or join by hand, at HOST:PORT.", **own)
        flags.DEFINE_integer("num_processes", None, "How many join there.", **own)
        flags.DEFINE_integer("process_id", None, "Which of them this is, from 0.", **own)

    def main(argv: list[str]) -> None:
        given = flags.FLAGS
        with runtime.plain_messages():
            if given.config is None or given.workdir is None:
                raise InputError(
                    f"Give {'' if given.config else '--config=FILE and '}--workdir=DIR."
                )
            if not given["verbosity"].present:
                logging.set_verbosity(logging.WARNING)
            if several_hosts:
                place = given.coordinator_address, given.num_processes, given.process_id
                _join(given.distributed, *place)
            runtime.cache_compiled_code()
            config = configs.override(configs.load(given.config), argv[1:])
            summary = experiment(config, given.workdir, given.overwrite)
            if hosts.is_first():
                runtime.show(summary)

    app.run(main, flags_parser=lambda argv: flags.FLAGS(argv, known_only=True))


def _join(detect: bool, address: str | None, count: int | None, index: int | None) -> None:
    if not detect and (address, count, index) == (None, None, None):
        return
    # JAX would otherwise take SIGTERM for itself, and carry on.
    jax.config.update("jax_enable_preemption_service", False)
    # On JAX 0.12, hosts wait forever if one has its code from the cache and another compiles it.
    jax.config.update("jax_enable_compilation_cache", False)
    try:
        jax.distributed.initialize(address, count, index)
    except ValueError as error:
        raise InputError(
            f"Can't join the other hosts: {str(error).rstrip('.')}. Start this with srun or "
            "mpirun, or give --coordinator_address, --num_processes and --process_id."
        ) from None
