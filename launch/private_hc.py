"""Compares the private hierarchical methods across ε, with simulated noise.

python launch/private_hc.py --config=configs/hc_sbm.py --workdir=runs/hc_sbm
"""

from ml_collections import ConfigDict

from fairjax.cli.launching import launch
from fairjax.experiments import private_trees


def main(config: ConfigDict, workdir: str, overwrite: bool) -> None:
    print(private_trees.run(config, workdir, overwrite))


if __name__ == "__main__":
    launch(main)
