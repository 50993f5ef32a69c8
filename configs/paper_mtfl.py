"""The paper's three terms on MTFL, from a pretrained ResNet-50.

    python launch/train.py --config=configs/paper_mtfl.py --workdir=runs/paper_mtfl

On one CPU core the features take about 7 minutes, once. A GPU trains end to end, unmeasured.
"""

from ml_collections import ConfigDict

from fairjax.experiments import training


def get_config() -> ConfigDict:
    config = training.paper_config("mtfl", k=2)
    config.image_size = 128
    # ImageNet has classes for ties and suits and none for faces, so the last blocks sort by dress.
    config.resnet.blocks = (13, 14)
    return config
