"""Office-31's Amazon and Webcam photographs, on frozen DINOv2 features.

    python launch/train.py --config=configs/office31.py --workdir=runs/office31

About 6 minutes on one CPU core, and a minute once the features are cached.
"""

from ml_collections import ConfigDict

from fairjax.experiments import training


def get_config() -> ConfigDict:
    config = training.default_config("office31", k=31)
    # The patch tokens tell more of the background, and so of the domain, than of the object.
    config.dinov2.update(tokens="class", components=64)
    config.update(batch_size=256, cross_group_share=0.5, temperature=0.2)
    return config
