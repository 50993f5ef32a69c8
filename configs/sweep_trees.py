"""The price of ε on Les Misérables: six values, eight draws of the noise each.

    python launch/sweep.py --config=configs/sweep_trees.py --workdir=runs/sweep_trees

Under a minute on a CPU. --config.graph takes a graph file too.
"""

from ml_collections import ConfigDict

from fairjax.experiments import searches


def get_config() -> ConfigDict:
    grid = {"epsilon": (0.03, 0.1, 0.3, 1.0, 3.0, 10.0), "seed": range(8)}
    return searches.with_sweep(searches.tree_config("les_miserables"), grid=grid)
