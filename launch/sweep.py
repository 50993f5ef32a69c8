"""Runs a grid or random search, vmapped, and chooses a config without labels.

python launch/sweep.py --config=configs/sweep_digits.py --workdir=runs/sweep_digits

Started again with the same workdir, it keeps the finished trials and goes on.
"""

from fairjax.cli.launching import launch
from fairjax.experiments import searches

if __name__ == "__main__":
    launch(searches.run, several_hosts=True)
