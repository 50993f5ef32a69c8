"""Makes the tables and figures of both papers. It keeps what is finished, and goes on from there.

python launch/reproduce.py --workdir=runs/reproduce [--only=table1,figure2]
"""

from pathlib import Path

from absl import flags
from ml_collections import ConfigDict

from fairjax.cli import runtime
from fairjax.cli.launching import launch
from fairjax.experiments.reproduction import pages, runner

_ONLY = flags.DEFINE_list("only", None, f"Some of {', '.join(runner.ITEMS)}.")


def main(config: ConfigDict, workdir: str, overwrite: bool) -> str:
    """Computes the runs that are missing, and returns the page of results."""
    results = runner.run(config, workdir, _ONLY.value, overwrite, runtime.cache_compiled_code)
    return pages.write(results, workdir)


if __name__ == "__main__":
    launch(main, default_config=Path(__file__).parents[1] / "configs" / "reproduce.py")
