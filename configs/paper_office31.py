"""The paper's three terms on Office-31, from a pretrained ResNet-50.

    python launch/train.py --config=configs/paper_office31.py --workdir=runs/paper_office31

On one CPU core the features take about 30 minutes, once. A GPU trains end to end, unmeasured.
"""

from ml_collections import ConfigDict

from fairjax.experiments import training


def get_config() -> ConfigDict:
    return training.paper_config("office31", k=31)
