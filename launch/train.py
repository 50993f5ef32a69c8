"""Trains fair clustering on a data set, and scores it on the test split.

python launch/train.py --config=configs/mnist_usps.py --workdir=runs/mnist_usps

Started again with the same workdir, it goes on from the newest checkpoint.
"""

from ml_collections import ConfigDict

from fairjax.cli.launching import launch
from fairjax.experiments import training
from fairjax.report import tables


def main(config: ConfigDict, workdir: str, overwrite: bool) -> str:
    """Trains a model, and returns a table of its test scores."""
    return tables.scores({"test": training.run(config, workdir, overwrite)})


if __name__ == "__main__":
    launch(main, several_hosts=True)
