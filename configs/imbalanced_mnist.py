"""MNIST in which digits 5-9 are reversed four times in five, and digits 0-4 once in five.

    python launch/train.py --config=configs/imbalanced_mnist.py --workdir=runs/imbalanced_mnist

Add --config.estimate_mixes=False to see what assuming equal mixes costs. About 3 minutes on a CPU.
"""

from ml_collections import ConfigDict

from fairjax.experiments import training


def get_config() -> ConfigDict:
    config = training.default_config("reversed_mnist", k=10)
    config.data.imbalance = 4.0
    config.data.exclusive = True
    config.data.max_rows = 25_000
    config.image_size = 16
    config.steps = 5000  # At half as many, some seeds lose much accuracy.
    return config
