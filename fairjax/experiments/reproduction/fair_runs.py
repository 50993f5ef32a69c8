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
from fairjax.images import are_photographs
from fairjax.sweeps import selection

RECIPES = ("default", "paper")
BASELINES = tuple(name for name in METHODS if name != "equalized")

# Each of the paper's ablations is printed as two tables, of quality and of fairness.
COMPARISONS = {
    "table1": ("mnist_usps", False),
    "table2": ("mnist_usps", True),
    "table3": ("office31", False),
    "table4": ("reversed_mnist", False),
    "table5": ("reversed_mnist", True),
    "table6": ("mtfl", False),
}
ABLATIONS = {"table7": "mtfl", "table8": "mtfl", "table9": "office31", "table10": "office31"}
OWN_ABLATIONS = ("additions", "additions_usps")  # Of the default recipe, at its default settings.
# The paper's Figure 2 has two clusters. Beside each form stands the addition that it turns off.
FIGURES = {"figure2": "per-group normalization", "figure2_classes": "class mixes"}
ITEMS = (*COMPARISONS, *ABLATIONS, *OWN_ABLATIONS, *FIGURES)

# The two-class tables also show these tables' runs, with each cluster given a class.
_WITH_TEN, TEN = {"table2": "table1", "table5": "table4"}, ", k = 10, with labels"
_TERMS = {term: f"{term.lower()}_weight" for term in ("contrastive", "Sinkhorn", "entropy")}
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
    """What the functions here take for any setting that they are not given."""
    return {"data": datasets.default_config("").to_dict(), "config": checked({})}


def clustering(data: dict[str, Any], config: dict[str, Any], seed: int) -> Result:
    """Test scores, and a label-free assessment on the validation split. The seed draws both."""
    _, validation, test = splits = splits_of(data, seed)
    if config.get("encoder") != "resnet50" and are_photographs(test.x):
        config = {"features": "resnet50"} | config  # The paper's.
    model = comparison.trial(fair.with_parts(config | {"seed": seed}), splits)
    if model is None:
        return {"test": None, "flaws": ["diverged"], "merit": None}
    probs = fair.assign(model, validation.x, validation.groups)
    assessment = selection.assess(probs, model.preprocessor(validation.x), validation.groups)
    found = {"test": training.score(model, test), **assessment._asdict()}

    # This one figure reads labels: each cluster takes the commoner class of its validation rows.
    is_upper = with_binary_labels(validation).labels
    votes = np.bincount(probs.argmax(1), 2 * is_upper - 1, probs.shape[1])
    probs, classes = fair.assign(model, test.x, test.groups), np.eye(2)[(votes > 0) * 1]
    scores = metrics.audit(
        classes[probs.argmax(1), 1], test.groups, with_binary_labels(test).labels
    )
    return found | {"two_classes": scores}


def majority(data: dict[str, Any], seed: int) -> Result:
    """Test scores of one cluster for all, whose accuracy is the share of the commonest class."""
    test = splits_of(data, seed).test
    return {"test": metrics.audit(np.zeros(len(test.x), int), test.groups, test.labels)}


def splits_of(data: dict[str, Any], seed: int) -> datasets.Splits:
    """Those of a `data` section."""
    return datasets.load(ConfigDict({"data": data, "seed": seed}))


class Setting(NamedTuple):
    """A data set, with the settings that all methods get and those of the default recipe."""

    data: dict[str, Any]
    shared: dict[str, Any]
    ours: dict[str, Any]

    def run(self, seed: int, **changes: Any) -> Run:
        """One run. A method is named by `method`, and ours by `recipe`."""
        ours = self.ours if changes.get("recipe") == "default" else {}
        arguments = {"data": self.data, "config": self.shared | ours | changes, "seed": seed}
        return Run(clustering, arguments)


class Plan:
    """Each row of each item, as a run for each repetition.

    Our rows use the hyperparameters that `selection` picks on the first repetition's validation
    split, so `rows` can be asked only once `candidates` have results.
    """

    def __init__(self, config: ConfigDict, store: Store) -> None:
        self._config, self._store = config, store
        self._seeds = range(config.repetitions)

    def setting(self, item: str) -> Setting:
        """An item's data set. Figure 2 picks on its own, and then varies its imbalance."""
        name, binary = COMPARISONS.get(item, (ABLATIONS.get(item, item), False))
        source = self._config.datasets["figure2" if item in FIGURES else name]
        fields, usual = source.to_dict(), default_config(source.k).to_dict()
        data = fields.pop("data")
        if binary:
            data["binary"], fields["k"] = True, 2
        if item == "figure2_classes":
            data |= {"binary": False, "exclusive": True}
            fields["k"] = self._config.figure2_k
        changes = {name: value for name, value in fields.items() if value != usual[name]}
        shared = {name: fields[name] for name in _SHARED if name in (*changes, "k")}
        return Setting(data, shared, {n: v for n, v in changes.items() if n not in _SHARED})

    def candidates(self, item: str, recipe: str) -> list[Run]:
        """The runs that a recipe's hyperparameters are picked from."""
        setting = self.setting(item)
        return [setting.run(0, recipe=recipe, **changes) for changes in self._choices(recipe)]

    def first_round(self, item: str) -> Iterator[Run]:
        """The runs that need no pick. Frozen features come first, as all others wait for them."""
        if item in COMPARISONS:
            yield from (self.setting(item).run(seed, method="resnet") for seed in self._seeds)
        for recipe in _recipes(item):
            yield from self.candidates(item, recipe)
        if item in _WITH_TEN:
            yield from self.first_round(_WITH_TEN[item])

    def second_round(self, item: str) -> Iterator[Run]:
        """The runs of every row."""
        for runs in self.rows(item).values():
            yield from runs

    def is_finished(self, item: str) -> bool:
        """Whether all of an item's runs have results."""
        return self._has(self.first_round(item)) and self._has(self.second_round(item))

    def can_be_shown(self, item: str) -> bool:
        """Whether an item lacks at most some baselines, as one stored before they existed does."""
        return self._has(self.first_round(item)) and all(
            name.partition(" @ ")[0] in BASELINES or name.endswith(TEN) or self._has(runs)
            for name, runs in self.rows(item).items()
        )

    def _has(self, runs: Iterable[Run]) -> bool:
        return all(run in self._store for run in runs)

    def picked(self, item: str, recipe: str) -> dict[str, Any]:
        """The hyperparameters that won."""
        results = [self._store[run] for run in self.candidates(item, recipe)]
        finished = [i for i, result in enumerate(results) if result["merit"] is not None] or [0]
        assessments = [
            selection.Assessment(results[i]["flaws"], results[i]["merit"] or 0) for i in finished
        ]
        return self._choices(recipe)[finished[selection.pick(assessments)]]

    def _choices(self, recipe: str) -> list[dict[str, Any]]:
        return [dict(changes.items()) for changes in self._config.candidates[recipe]]

    def rows(self, item: str) -> dict[str, list[Run]]:
        """The runs of each row, by the row's name."""
        setting = self.setting(item)

        def ours(recipe: str, **changes: Any) -> dict[str, Any]:
            return {"recipe": recipe, **self.picked(item, recipe), **changes}

        methods: dict[str, Mapping[str, Any]] = {}
        if item in COMPARISONS:
            methods = {recipe: ours(recipe) for recipe in RECIPES}
            methods |= {method: {"method": method} for method in BASELINES}
        elif item in ABLATIONS:
            methods = {recipe: ours(recipe) for recipe in RECIPES}
            methods |= {f"paper - {term}": ours("paper", **{w: 0.0}) for term, w in _TERMS.items()}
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
            ten = self.rows(_WITH_TEN[item])
            rows |= {name + TEN: runs for name, runs in ten.items() if name != "majority"}
        return rows

    def _repeat(self, setting: Setting, changes: Mapping[str, Any]) -> list[Run]:
        return [setting.run(seed, **changes) for seed in self._seeds]

    def gather(self, item: str) -> Result:
        """An item's part of the results file."""
        setting, recipes = self.setting(item), _recipes(item)
        rows = {name: runs for name, runs in self.rows(item).items() if self._has(runs)}
        scores = {
            name: [self._store[run].get("two_classes" if TEN in name else "test") for run in runs]
            for name, runs in rows.items()
        }
        return setting._asdict() | {
            "picked": {recipe: self.picked(item, recipe) for recipe in recipes},
            "candidates": {recipe: [*self._assessed(item, recipe)] for recipe in recipes},
            "rows": {name: own for name, own in scores.items() if any(own) or TEN not in name},
        }

    def _assessed(self, item: str, recipe: str) -> Iterator[dict[str, Any]]:
        for changes, run in zip(self._choices(recipe), self.candidates(item, recipe), strict=True):
            yield changes | {key: self._store[run][key] for key in ("flaws", "merit")}


def _recipes(item: str) -> tuple[str, ...]:
    """Those whose hyperparameters are picked."""
    return () if item in OWN_ABLATIONS else RECIPES
