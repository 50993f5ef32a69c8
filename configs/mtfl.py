"""MTFL's faces, with glasses as the group and gender as the label, on frozen ResNet-50 features.

    python launch/train.py --config=configs/mtfl.py --workdir=runs/mtfl

About 2 minutes on a CPU for 2,000 faces.
"""

from ml_collections import ConfigDict

from fairjax.experiments import training


def get_config() -> ConfigDict:
    config = training.default_config("mtfl", k=2)
    config.image_size = 128
    # ImageNet has classes for ties and suits and none for faces, so the last blocks sort by dress.
    config.resnet.blocks = (13, 14)
    # Two broad classes lie along the features' widest axis, which contrastive training evens out.
    config.encoder = "residual"
    config.displacement_weight = 0.1  # So few rows would be overfitted if points moved freely.
    config.steps = 600
    return config
