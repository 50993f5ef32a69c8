import re
import shlex
import subprocess
import sys

import pytest

from fairjax.cli import main

COMMANDS = ("demo", "cluster", "predict", "audit", "tree", "cost")


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_has_an_example_that_parses_and_only_its_own_flags(run, command):
    status, said, _ = run(command, "--help")
    example = shlex.split(said.partition("example: fairjax")[2])
    assert status == 0 and main.make_parser().parse_args(example).command == command
    flags = set(re.findall(r"--[a-z-]+", said))
    assert ("--epsilon" in flags, "--cluster" in flags) == (command == "tree", command == "audit")
    assert not flags & {"--verbosity", "--helpfull", "--workdir"}


def test_help_loads_no_heavy_library():
    script = (
        "import sys, contextlib; from fairjax.cli.main import main\n"
        "with contextlib.suppress(SystemExit): main(['--help'])\n"
        "heavy = {'jax', 'numpy', 'tensorflow_datasets', 'opendp', 'numba', 'matplotlib'}\n"
        "assert not heavy & set(sys.modules)"
    )
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert all(command in said for command in COMMANDS)
