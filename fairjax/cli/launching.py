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
    """Runs an experiment as an absl app, and prints its summary.

    Args:
        experiment: Called as `experiment(config, workdir, overwrite)`. It returns the summary.
        default_config: The config file to use if there is no `--config`.
        several_hosts: Offer the flags that join several processes into one run.
    """
    _define_flags(default_config, several_hosts)

    def main(argv: list[str]) -> None:
        args = flags.FLAGS
        with runtime.plain_messages():
            if args.config is None or args.workdir is None:
                needed = "--workdir=DIR" if args.config else "--config=FILE and --workdir=DIR"
                raise InputError(f"Give {needed}.")
            if not args["verbosity"].present:
                logging.set_verbosity(logging.WARNING)
            if several_hosts:
                _join(
                    args.distributed, args.coordinator_address, args.num_processes, args.process_id
                )
            runtime.cache_compiled_code()
            config = configs.override(configs.load(args.config), argv[1:])
            summary = experiment(config, args.workdir, args.overwrite)
            if hosts.is_first():
                runtime.show(summary)

    # Unknown flags are left in `argv`, since they may be `--config.FIELD=VALUE`.
    app.run(main, flags_parser=lambda argv: flags.FLAGS(argv, known_only=True))


def _define_flags(default_config: Path | None, several_hosts: bool) -> None:
    def define(definer: Callable[..., Any], name: str, default: Any, text: str) -> None:
        # --help lists only the flags of the script itself.
        definer(name, default, text, module_name=sys.argv[0])

    config = None if default_config is None else str(default_config)
    define(
        flags.DEFINE_string,
        "config",
        config,
        "Python or JSON file; --config.FIELD=VALUE sets a field.",
    )
    define(flags.DEFINE_string, "workdir", None, "Where to write, and to go on from.")
    define(flags.DEFINE_bool, "overwrite", False, "Remove an earlier run there, and start again.")
    if several_hosts:
        define(flags.DEFINE_bool, "distributed", False, "Join the other tasks of Slurm or mpirun.")
        define(flags.DEFINE_string, "coordinator_address", None, "Or join by hand, at HOST:PORT.")
        define(flags.DEFINE_integer, "num_processes", None, "How many join there.")
        define(flags.DEFINE_integer, "process_id", None, "Which of them this is, from 0.")


def _join(detect: bool, address: str | None, count: int | None, index: int | None) -> None:
    """Joins the other hosts, if any flag asks for that."""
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
