"""Reversed MNIST with one group blurred, which opens a gap in confidence.

    python launch/train.py --config=configs/blurred_mnist.py --workdir=runs/blurred_mnist

Add --config.sinkhorn_weight=0 to see the gap. About 2 minutes on a CPU.
"""

from ml_collections import ConfigDict

from fairjax.experiments import training


def get_config() -> ConfigDict:
    config = training.default_config("reversed_mnist", k=10)
    config.data.blur = 2.5
    config.steps = 2000
    return config
