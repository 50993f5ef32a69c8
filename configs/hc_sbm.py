"""Private trees of the poster's stochastic block model: five blocks, 150 nodes.

    python launch/private_hc.py --config=configs/hc_sbm.py --workdir=runs/hc_sbm

About a minute on a CPU.
"""

from ml_collections import ConfigDict

from fairjax.experiments import private_trees


def get_config() -> ConfigDict:
    return private_trees.default_config()
