"""MNIST and USPS, with the source as the group.

    python launch/train.py --config=configs/mnist_usps.py --workdir=runs/mnist_usps

About 4 minutes on a CPU.
"""

from ml_collections import ConfigDict

from fairjax.experiments import training


def get_config() -> ConfigDict:
    return training.default_config("mnist_usps", k=10)
