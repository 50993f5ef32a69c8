"""MNIST and its color reversal.

    python launch/train.py --config=configs/reversed_mnist.py --workdir=runs/reversed_mnist

About 5 minutes on a CPU.
"""

from ml_collections import ConfigDict

from fairjax.experiments import training


def get_config() -> ConfigDict:
    return training.default_config("reversed_mnist", k=10)
