"""Runs methods by seeds on the same splits, and writes tables of their test figures.

python launch/compare.py --config=FILE --methods=equalized,kmeans --seeds=0,1,2 --workdir=DIR

Started again with the same workdir, it goes on from what each run has saved.
"""

from absl import flags
from ml_collections import ConfigDict

from fairjax.cli.launching import launch
from fairjax.errors import InputError
from fairjax.experiments import comparison

_METHODS = flags.DEFINE_list("methods", ["equalized", "kmeans"], "Or paper, balance, or your own.")
_SEEDS = flags.DEFINE_list("seeds", ["0", "1", "2"], "Each draws a split and the training.")


def main(config: ConfigDict, workdir: str, overwrite: bool) -> str:
    """Runs the comparison, and returns its tables."""
    if not all(seed.isdecimal() for seed in _SEEDS.value):
        raise InputError(f"--seeds is {','.join(_SEEDS.value)}. Give whole numbers, such as 0,1,2.")
    return comparison.run(config, workdir, _METHODS.value, [*map(int, _SEEDS.value)], overwrite)


if __name__ == "__main__":
    launch(main, several_hosts=True)
