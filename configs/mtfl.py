"""MTFL's faces, with glasses as the group and gender as the label, on frozen DINOv2 features.

    python launch/train.py --config=configs/mtfl.py --workdir=runs/mtfl

About 2 minutes on one CPU core for 2,000 faces.
"""

from ml_collections import ConfigDict

from fairjax.experiments import training


def get_config() -> ConfigDict:
    config = training.default_config("mtfl", k=2)
    config.image_size = 140
    config.dinov2.tokens = "patches"
    # Two broad classes lie along the features' widest axis, which contrastive training evens out.
    config.encoder = "residual"
    return config
