"""The paper's three terms on 20,000 rows of reversed MNIST, with the small encoder.

    python launch/train.py --config=configs/paper_reversed_mnist.py --workdir=runs/paper_reversed

About 2 minutes on a CPU.
"""

from ml_collections import ConfigDict

from fairjax.experiments import training


def get_config() -> ConfigDict:
    config = training.default_config("reversed_mnist", k=10)
    config.update(recipe="paper", steps=1500)
    config.data.max_rows = 20_000
    return config
