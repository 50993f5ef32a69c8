"""What the Sinkhorn term's weight does on reversed digits: four weights, two seeds each.

    python launch/sweep.py --config=configs/sweep_digits.py --workdir=runs/sweep_digits

About 4 minutes on a CPU.
"""

from ml_collections import ConfigDict

from fairjax.experiments import searches, training


def get_config() -> ConfigDict:
    config = training.default_config("reversed_digits", k=10)
    config.data.split_seed = 0  # So that launch/train.py repeats any trial from its settings.
    grid = {"sinkhorn_weight": (0.0, 0.5, 2.0, 8.0), "seed": (0, 1)}
    return searches.with_sweep(config, grid=grid)
