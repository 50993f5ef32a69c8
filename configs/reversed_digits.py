"""scikit-learn's digits and their color reversal. Needs no download.

    python launch/train.py --config=configs/reversed_digits.py --workdir=runs/reversed_digits

About a minute on a CPU.
"""

from ml_collections import ConfigDict

from fairjax.experiments import training


def get_config() -> ConfigDict:
    return training.default_config("reversed_digits", k=10)
