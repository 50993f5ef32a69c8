"""Office-31's Amazon and Webcam photographs, on frozen ResNet-50 features.

    python launch/train.py --config=configs/office31.py --workdir=runs/office31

About 9 minutes on one CPU core, and under a minute once the features are cached.
"""

from ml_collections import ConfigDict

from fairjax.experiments import training


def get_config() -> ConfigDict:
    return training.default_config("office31", k=31)
