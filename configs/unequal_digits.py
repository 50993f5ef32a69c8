"""6,000 of MNIST's digits at 16 pixels, in classes whose sizes fall from 10 to 1.

    python launch/train.py --config=configs/unequal_digits.py --workdir=runs/unequal_digits

The seed draws which digit gets which size, and the half that is reversed. About 2 minutes on a CPU.
"""

import numpy as np
from ml_collections import ConfigDict

from fairjax.datasets import raw
from fairjax.experiments import training


def get_config() -> ConfigDict:
    def unequal_digits() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        (images, labels), rng = raw.mnist(), np.random.default_rng(config.seed)
        odds = rng.permutation(np.geomspace(10, 1, 10))[labels] / np.bincount(labels)[labels]
        rows = rng.choice(len(labels), 6000, replace=False, p=odds / odds.sum())
        is_reversed = rng.random(len(rows)) < 0.5
        x = np.where(is_reversed[:, None, None], 255 - images[rows], images[rows])
        return x, np.where(is_reversed, "reversed", "original"), labels[rows]

    config = training.default_config(unequal_digits, k=10)
    config.image_size = 16
    return config
