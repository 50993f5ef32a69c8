"""Every table and figure of both papers, with each deep method cut to the same budget.

    python launch/reproduce.py --workdir=runs/reproduce

About two hours on two CPU cores. Started again, it goes on from where it was.
"""

from ml_collections import ConfigDict

from fairjax.experiments import training
from fairjax.experiments.reproduction import runner


def get_config() -> ConfigDict:
    clusters = {"mnist_usps": 10, "reversed_mnist": 10, "office31": 31, "mtfl": 2}
    datasets = {name: training.default_config(name, k) for name, k in clusters.items()}
    # ImageNet has classes for ties and suits and none for faces, so the last blocks sort by dress.
    datasets["mtfl"].resnet.blocks = (13, 14)
    datasets["mtfl"].update(image_size=128, encoder="residual")
    figure2 = datasets["figure2"] = training.default_config("reversed_mnist", k=2)
    figure2.data.binary = True
    figure2.data.imbalance = 1.0
    datasets["additions"] = training.default_config("reversed_mnist", k=10)
    datasets["additions_usps"] = training.default_config("mnist_usps", k=10)
    small = ("figure2", "additions", "additions_usps")
    for name in small:
        datasets[name].image_size = 16  # And so the MLP, which takes under half the time.
    for name in ("mnist_usps", "reversed_mnist", *small):
        datasets[name].data.max_rows = 20_000
        datasets[name].steps = 1500
    return runner.default_config(datasets)
