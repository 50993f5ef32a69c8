"""The runs of the fair clustering paper, and which of them make its tables and figure."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from fairjax import fair, metrics
from fairjax.datasets.dataset import with_binary_labels
from fairjax.experiments import comparison, datasets, training
from fairjax.experiments.reproduction.runs import Result, Run, Store
from fairjax.fair.config import checked, default_config
from fairjax.fair.methods import METHODS
from fairjax.images.photographs import are_photographs
from fairjax.sweeps import selection

RECIPES = ("default", "paper")
BASELINES = tuple(name for name in METHODS if name != "equalized")

# Each table's data set, and whether its classes are merged into two.
COMPARISONS = {
    "table1": ("mnist_usps", False),
    "table2": ("mnist_usps", True),
    "table3": ("office31", False),
    "table4": ("reversed_mnist", False),
    "table5": ("reversed_mnist", True),
    "table6": ("mtfl", False),
}
# Each of the paper's ablations is printed as two tables, of quality and of fairness.
ABLATIONS = {"table7": "mtfl", "table8": "mtfl", "table9": "office31", "table10": "office31"}
OWN_ABLATIONS = ("additions", "additions_usps")  # Of the default recipe, at its default settings.
# The paper's Figure 2 has two clusters. Beside each form stands the addition that it turns off.
FIGURES = {"figure2": "per-group normalization", "figure2_classes": "class mixes"}
ITEMS = (*COMPARISONS, *ABLATIONS, *OWN_ABLATIONS, *FIGURES)

# The two-class tables also show these tables' runs, with each cluster given a class.
_WITH_TEN = {"table2": "table1", "table5": "table4"}
TEN = ", k = 10, with labels"  # Ends the names of those rows.
_TERMS = {term: f"{term.lower()}_weight" for term in ("contrastive", "Sinkhorn", "entropy")}
# What the default recipe adds to the paper's, and the settings that turn each addition off.
ADDITIONS: dict[str, dict[str, Any]] = {
    "per-group normalization": {"group_norm": False},
    "same-group negatives": {"group_negatives": False},
    "balanced batches": {"balanced_batches": False},
    "reconstruction": {"warmup_fraction": 0.0},
    "neighbors": {"neighbors": 0},
    "mutual information": {"information_weight": 0.0},
    "held confidence": {"hold_confidence": False},
    "class mixes": {"estimate_mixes": False},
}
# What a data set's config sets for every method. Its other changes are the default recipe's.
_SHARED = ("k", "steps", "batch_size", "width", "image_size", "features", "dinov2", "resnet")


def usual_arguments() -> dict[str, Any]:
    """Returns the default of every setting that `clustering` and `majority` take."""
    return {"data": datasets.default_config("").to_dict(), "config": checked({})}


def clustering(data: dict[str, Any], config: dict[str, Any], seed: int) -> Result:
    """Trains one model, and scores it.

    Args:
        data: A `data` section, as plain JSON.
        config: The settings of the fit.
        seed: Draws the split and the training.

    Returns:
        The "test" scores, or None there if training diverged; the "flaws" and "merit" of a
        label-free assessment on the validation split; and under "two_classes", the test scores once
        each cluster is given one of two classes.
    """
    splits = splits_of(data, seed)
    _, validation, test = splits
    if config.get("encoder") != "resnet50" and are_photographs(test.x):
        config = {"features": "resnet50"} | config  # The paper's.
    model = comparison.trial(fair.with_parts(config | {"seed": seed}), splits)
    if model is None:
        return {"test": None, "flaws": ["diverged"], "merit": None}
    probs = fair.assign(model, validation.x, validation.groups)
    assessment = selection.assess(probs, model.preprocessor(validation.x), validation.groups)
    result = {"test": training.score(model, test), **assessment._asdict()}

    # This one figure reads labels: each cluster takes the commoner class of its validation rows.
    is_upper = with_binary_labels(validation).labels
    votes = np.bincount(probs.argmax(1), 2 * is_upper - 1, probs.shape[1])
    class_of_cluster = (votes > 0).astype(float)
    test_clusters = fair.assign(model, test.x, test.groups).argmax(1)
    test_labels = with_binary_labels(test).labels
    scores = metrics.audit(class_of_cluster[test_clusters], test.groups, test_labels)
    return result | {"two_classes": scores}


def majority(data: dict[str, Any], seed: int) -> Result:
    """Scores one cluster for all test rows, whose accuracy is the commonest class's share."""
    test = splits_of(data, seed).test
    return {"test": metrics.audit(np.zeros(len(test.x), int), test.groups, test.labels)}


def splits_of(data: dict[str, Any], seed: int) -> datasets.Splits:
    """Loads the splits that a `data` section and a seed describe."""
    return datasets.load(ConfigDict({"data": data, "seed": seed}))


class Setting(NamedTuple):
    """A data set, with the settings that its runs get.

    Attributes:
        data: The `data` section, as plain JSON.
        shared: The settings of every method.
        ours: The further settings of the default recipe.
    """

    data: dict[str, Any]
    shared: dict[str, Any]
    ours: dict[str, Any]

    def run(self, seed: int, **changes: Any) -> Run:
        """Describes one run on this data set.

        Args:
            seed: The repetition.
            **changes: Further settings. A baseline is named by `method`, and ours by `recipe`.

        Returns:
            A run of `clustering`.
        """
        ours = self.ours if changes.get("recipe") == "default" else {}
        arguments = {"data": self.data, "config": self.shared | ours | changes, "seed": seed}
        return Run(clustering, arguments)


class Plan:
    """Each row of each item, as a run for each repetition.

    Our rows use the hyperparameters that `selection` picks on the first repetition's validation
    split, so `rows` can be asked only once `candidates` have results.
    """

    def __init__(self, config: ConfigDict, store: Store) -> None:
        self._config = config
        self._store = store
        self._seeds = range(config.repetitions)

    def setting(self, item: str) -> Setting:
        """Reads an item's data set and settings from the config.

        Args:
            item: One of `ITEMS`.

        Returns:
            The setting. Figure 2 picks hyperparameters on it, and only then varies the imbalance.
        """
        name, binary = COMPARISONS.get(item, (ABLATIONS.get(item, item), False))
        source = self._config.datasets["figure2" if item in FIGURES else name]
        fields = source.to_dict()
        usual = default_config(source.k).to_dict()
        data = fields.pop("data")
        if binary:
            data["binary"] = True
            fields["k"] = 2
        if item == "figure2_classes":
            data |= {"binary": False, "exclusive": True}
            fields["k"] = self._config.figure2_k
        changes = {name: value for name, value in fields.items() if value != usual[name]}
        shared = {name: fields[name] for name in _SHARED if name in (*changes, "k")}
        ours = {name: value for name, value in changes.items() if name not in _SHARED}
        return Setting(data, shared, ours)

    def candidates(self, item: str, recipe: str) -> list[Run]:
        """The runs that a recipe's hyperparameters are picked from."""
        setting = self.setting(item)
        return [setting.run(0, recipe=recipe, **changes) for changes in self._choices(recipe)]

    def first_round(self, item: str) -> Iterator[Run]:
        """Yields the runs that need no pick; first the frozen features, which others wait for."""
        if item in COMPARISONS:
            yield from (self.setting(item).run(seed, method="resnet") for seed in self._seeds)
        for recipe in _recipes(item):
            yield from self.candidates(item, recipe)
        if item in _WITH_TEN:
            yield from self.first_round(_WITH_TEN[item])

    def second_round(self, item: str) -> Iterator[Run]:
        """Yields the runs of every row, which need the first round's results."""
        for runs in self.rows(item).values():
            yield from runs

    def is_finished(self, item: str) -> bool:
        """Whether all of an item's runs have results."""
        return self._has(self.first_round(item)) and self._has(self.second_round(item))

    def can_be_shown(self, item: str) -> bool:
        """Whether an item has all its results, except perhaps baselines that are newer."""
        return self._has(self.first_round(item)) and all(
            name.partition(" @ ")[0] in BASELINES or name.endswith(TEN) or self._has(runs)
            for name, runs in self.rows(item).items()
        )

    def _has(self, runs: Iterable[Run]) -> bool:
        return all(run in self._store for run in runs)

    def picked(self, item: str, recipe: str) -> dict[str, Any]:
        """The hyperparameters that won on the validation split, among runs that finished."""
        results = [self._store[run] for run in self.candidates(item, recipe)]
        # If every candidate diverged, the first stands.
        finished = [i for i, result in enumerate(results) if result["merit"] is not None] or [0]
        assessments = [
            selection.Assessment(results[i]["flaws"], results[i]["merit"] or 0) for i in finished
        ]
        return self._choices(recipe)[finished[selection.pick(assessments)]]

    def _choices(self, recipe: str) -> list[dict[str, Any]]:
        return [dict(changes.items()) for changes in self._config.candidates[recipe]]

    def rows(self, item: str) -> dict[str, list[Run]]:
        """Lists the runs behind each row of a table, or each point of a figure.

        Args:
            item: One of `ITEMS`, whose candidates have results.

        Returns:
            A run for each repetition, by the row's key: "METHOD", "RECIPE - WHAT IS TURNED OFF",
            and in a figure either one with " @ IMBALANCE".
        """
        setting = self.setting(item)

        def ours(recipe: str, **changes: Any) -> dict[str, Any]:
            return {"recipe": recipe, **self.picked(item, recipe), **changes}

        methods: dict[str, Mapping[str, Any]] = {}
        if item in COMPARISONS:
            methods = {recipe: ours(recipe) for recipe in RECIPES}
            methods |= {method: {"method": method} for method in BASELINES}
        elif item in ABLATIONS:
            methods = {recipe: ours(recipe) for recipe in RECIPES}
            methods |= {
                f"paper - {term}": ours("paper", **{weight: 0.0}) for term, weight in _TERMS.items()
            }
        elif item in OWN_ABLATIONS:
            methods = {"default": {"recipe": "default"}}
            for name in self._config.turned_off[item]:
                methods[f"default - {name}"] = {"recipe": "default", **ADDITIONS[name]}
        else:
            methods = {"default": ours("default"), "paper": ours("paper")}
            methods[f"default - {FIGURES[item]}"] = ours("default", **ADDITIONS[FIGURES[item]])
            methods |= {method: {"method": method} for method in BASELINES if method != "resnet"}
            rows = {}
            for name, imbalance in itertools.product(methods, self._config.imbalances):
                varied = setting._replace(data=setting.data | {"imbalance": float(imbalance)})
                rows[f"{name} @ {imbalance:g}"] = self._repeat(varied, methods[name])
            return rows

        rows = {name: self._repeat(setting, changes) for name, changes in methods.items()}
        if item in COMPARISONS:
            splits = ({"data": setting.data, "seed": seed} for seed in self._seeds)
            rows["majority"] = [Run(majority, split) for split in splits]
        if item in _WITH_TEN:
            ten_cluster_rows = self.rows(_WITH_TEN[item])
            rows |= {
                name + TEN: runs for name, runs in ten_cluster_rows.items() if name != "majority"
            }
        return rows

    def _repeat(self, setting: Setting, changes: Mapping[str, Any]) -> list[Run]:
        return [setting.run(seed, **changes) for seed in self._seeds]

    def gather(self, item: str) -> Result:
        """Collects an item's part of the results file: its setting, picks and rows of scores."""
        setting = self.setting(item)
        recipes = _recipes(item)
        rows = {name: runs for name, runs in self.rows(item).items() if self._has(runs)}
        scores = {
            name: [self._store[run].get("two_classes" if TEN in name else "test") for run in runs]
            for name, runs in rows.items()
        }
        return setting._asdict() | {
            "picked": {recipe: self.picked(item, recipe) for recipe in recipes},
            "candidates": {recipe: [*self._assessed(item, recipe)] for recipe in recipes},
            "rows": {name: row for name, row in scores.items() if any(row) or TEN not in name},
        }

    def _assessed(self, item: str, recipe: str) -> Iterator[dict[str, Any]]:
        for changes, run in zip(self._choices(recipe), self.candidates(item, recipe), strict=True):
            yield changes | {key: self._store[run][key] for key in ("flaws", "merit")}


def _recipes(item: str) -> tuple[str, ...]:
    """The recipes whose hyperparameters are picked for an item."""
    return () if item in OWN_ABLATIONS else RECIPES
