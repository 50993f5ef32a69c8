"""The paper's own set-up: its three terms, and a ResNet-50 trained end to end, on Office-31.

    python launch/train.py --config=configs/office31_end_to_end.py --workdir=runs/end_to_end

For a GPU, where it is unmeasured; a CPU would take days. The paper gives no batch size, rate or
length of training, so these are usual ones for fine-tuning. Another data set needs only
--config.data.name and --config.k, and our recipe --config.recipe=default.
"""

from ml_collections import ConfigDict

from fairjax.experiments import training


def get_config() -> ConfigDict:
    config = training.default_config("office31", k=31)
    config.recipe = "paper"
    config.encoder = "resnet50"
    config.resnet.dtype = "bfloat16"
    config.image_size = 224
    config.batch_size = 64  # A step sees three times as many images: two views and the original.
    config.steps = 3000
    return config
