"""The whole of reproduce.py at a size that checks the machinery. Its figures mean nothing.

    python launch/reproduce.py --config=configs/reproduce_quick.py --workdir=runs/quick

About 5 minutes on a CPU, most of it compilation.
"""

from pathlib import Path

from ml_collections import ConfigDict

from fairjax.cli import configs


def get_config() -> ConfigDict:
    config = configs.load(Path(__file__).with_name("reproduce.py"))
    config.workers = 1  # More would each compile the same code.
    config.repetitions = 1
    config.imbalances = (1.0,)  # Another would leave fewer rows, and so compile again.
    config.figure2_k = 2
    for recipe, candidates in config.candidates.items():
        config.candidates[recipe] = candidates[:2]
    config.turned_off.additions = ("mutual information",)
    config.turned_off.additions_usps = ("mutual information",)
    for name, dataset in config.datasets.items():
        dataset.k, dataset.data.max_rows = 2, 400  # One k, so that compiled code is shared.
        dataset.steps, dataset.batch_size, dataset.width = 12, 32, 16
        dataset.image_size = 32 if name in ("office31", "mtfl") else 8
        dataset.resnet.components, dataset.resnet.blocks = 16, (2,)
        dataset.warmup_fraction = dataset.neighbor_fraction = 0.0  # Each phase is a compilation.
        dataset.neighbors = 0
    config.trees.draws = 2
    config.trees.epsilons = (0.1, 1.0)
    config.trees.graphs = ("hsbm",)
    config.trees.variant_graphs = config.trees.small_graphs = ("florentine",)
    config.trees.scales = (1,)
    config.trees.cycle_nodes = (25, 40)
    config.trees.arv_graphs = ("florentine",)
    return config
