"""How well pictures are clustered: with spoiled groups, by the plain default, and end to end.

    python -m benchmarks.pictures groups|photographs|end_to_end|streamed --workdir=runs/pictures

Each figure is of the test split, for three seeds. The workdir keeps the runs that have finished.
"""

import functools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import joblib
import numpy as np
from absl import app, flags
from matplotlib.figure import Figure
from ml_collections import ConfigDict
from sklearn.cluster import KMeans

from fairjax import fair, metrics
from fairjax.cli import configs, runtime
from fairjax.errors import FairjaxWarning
from fairjax.experiments import datasets, training
from fairjax.fair.inputs.features import FeaturePreprocessor
from fairjax.report import tables

ROOT = Path(__file__).parents[1]
CURVE = ROOT / "docs" / "spoiled_groups.png"
SEEDS = (0, 1, 2)

RECIPES: dict[str, dict[str, Any]] = {
    "the default": {},
    "the paper's recipe": {"recipe": "paper"},
    "FCMI": {"method": "fcmi"},
}
SHARES = {"group_missing": (0.0, 0.2, 0.5), "group_noise": (0.0, 0.05, 0.2, 0.35)}
FAULTS = {"group_missing": "missing", "group_noise": "wrong"}
PHOTOGRAPHS = {"Office-31": ("office31", 31), "MTFL": ("mtfl", 2)}
END_TO_END = {"encoder": "resnet50", "image_size": 48, "batch_size": 32, "resnet.dtype": "float32"}
END_TO_END_STEPS = 150

_WORKDIR = flags.DEFINE_string("workdir", "runs/pictures", "Keeps the runs that have finished.")

Scores = dict[str, Any]
_SHOWN = ("accuracy", "equalized_odds", "confidence_difference")
_HEADER = ["accuracy", "equalized odds", "confidence difference"]


def trained(name: str, k: int, seed: int, **changes: Any) -> Scores:
    """The test scores of one run on a data set or a config's, with these fields changed."""
    config = _config(name, k, seed, **changes)
    splits = datasets.load(config)
    return training.score(training.train(config, splits), splits.test)


def by_kmeans(name: str, k: int, seed: int, is_centered: bool) -> Scores:
    """The test scores of k-means on the default's features, less each group's mean or not."""
    config = _config(name, k, seed)
    train, _, test = datasets.load(config)
    fields = fair.prepare(train.x, train.groups, config).config
    features = FeaturePreprocessor.fit(train.x, fields)
    x = features(train.x)
    new_x = features(test.x)
    for group in np.unique(train.groups) if is_centered else ():
        mean = x[train.groups == group].mean(0)
        x[train.groups == group] -= mean
        new_x[test.groups == group] -= mean
    clusters = KMeans(k, n_init=10, random_state=seed).fit(x).predict(new_x)
    return metrics.audit(clusters, test.groups, test.labels)


def groups(over_seeds: Callable[..., list[Scores]]) -> str:
    """Reversed digits whose training groups are missing or wrong. It also draws the curve."""
    runs = {
        (recipe, field, share): over_seeds(
            trained, "reversed_digits", 10, **changes, **{f"data.{field}": share} if share else {}
        )
        for recipe, changes in RECIPES.items()
        for field, shares in SHARES.items()
        for share in shares
    }
    figure = Figure(figsize=(7.5, 3), layout="constrained")
    for axes, (field, shares) in zip(figure.subplots(1, 2), SHARES.items(), strict=True):
        for recipe in RECIPES:
            values = [[run["accuracy"] for run in runs[recipe, field, share]] for share in shares]
            curve = 100 * np.array(shares), np.mean(values, 1), np.std(values, 1, ddof=1)
            axes.errorbar(*curve, marker="o", capsize=3, label=recipe)
        axes.set(xlabel=f"% of training groups {FAULTS[field]}", ylabel="accuracy", ylim=(0, 1.02))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(CURVE, dpi=110)

    conditions = {"as they are": ("group_noise", 0.0)} | {
        f"{share:.0%} {FAULTS[field]}": (field, share)
        for field, shares in SHARES.items()
        for share in shares[1:]
    }
    rows = [
        [title, *(" / ".join(_cells(runs[recipe, *condition])[:2]) for recipe in RECIPES)]
        for title, condition in conditions.items()
    ]
    return tables.markdown(["training groups", *RECIPES], rows)


def photographs(over_seeds: Callable[..., list[Scores]]) -> str:
    """The default with nothing set but k, and k-means on the same DINOv2 features."""
    rows = []
    for title, data in PHOTOGRAPHS.items():
        runs = {
            "the default": over_seeds(trained, *data),
            "k-means": over_seeds(by_kmeans, *data, is_centered=False),
            "k-means, each group centered": over_seeds(by_kmeans, *data, is_centered=True),
            "the default, 20% of groups wrong": over_seeds(
                trained, *data, **{"data.group_noise": 0.2}
            ),
        }
        rows += [[title, method, *_cells(scores)[:2]] for method, scores in runs.items()]
    return tables.markdown(["", "method", *_HEADER[:2]], rows)


def end_to_end(over_seeds: Callable[..., list[Scores]]) -> str:
    """ResNet-50 on small photographs: where training starts, and where it ends."""
    run = functools.partial(over_seeds, trained, "small_photographs.py", 8, **END_TO_END)
    runs = {
        "its start: k-means on the pretrained network": run(
            recipe="paper", steps=2, learning_rate=1e-12
        ),
        f"the paper's recipe, {END_TO_END_STEPS} steps": run(
            recipe="paper", steps=END_TO_END_STEPS
        ),
    }
    return tables.markdown(["", *_HEADER], [[name, *_cells(run)] for name, run in runs.items()])


def streamed(over_seeds: Callable[..., list[Scores]]) -> str:
    """Reversed digits, all on the device or streamed past a sample of them."""
    runs = {
        "all on the device": over_seeds(trained, "reversed_digits", 10),
        "streamed, with a sample of 1,024": over_seeds(
            trained, "reversed_digits", 10, sample_size=1024
        ),
    }
    return tables.markdown(["", *_HEADER], [[name, *_cells(run)] for name, run in runs.items()])


def _config(name: str, k: int, seed: int, **changes: Any) -> ConfigDict:
    is_file = name.endswith(".py")
    config = configs.load(f"{ROOT}/configs/{name}") if is_file else training.default_config(name, k)
    config.update_from_flattened_dict(changes | {"seed": seed})
    return config


def _cells(runs: list[Scores]) -> list[str]:
    return [
        tables.mean_and_spread([run[metric] for run in runs])
        for metric in _SHOWN
        if runs[0].get(metric) is not None
    ]


def main(arguments: list[str]) -> None:
    sections = {f.__name__: f for f in (groups, photographs, end_to_end, streamed)}
    if len(arguments) != 2 or arguments[1] not in sections:
        raise app.UsageError(f"Name one of {', '.join(sections)}.")
    warnings.simplefilter("ignore", FairjaxWarning)
    runtime.cache_compiled_code()
    memory = joblib.Memory(_WORKDIR.value, verbose=0)

    def over_seeds(function: Callable[..., Scores], *data: Any, **changes: Any) -> list[Scores]:
        runs = [memory.cache(function)(*data, seed, **changes) for seed in SEEDS]
        jax.clear_caches()
        return runs

    print(sections[arguments[1]](over_seeds))


if __name__ == "__main__":
    app.run(main)
