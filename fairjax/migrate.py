"""Brings what an earlier release stored into today's form. It is called on load, and nowhere else.

Each step takes a document one version on. A change of format raises the version here, adds a step,
and pins a file of the new version under tests/released. The arrays of older models and checkpoints
are translated by `fairjax.fair.stored`, which knows their types.
"""

import copy
import re
from collections.abc import Callable, Iterator
from typing import Any

Document = dict[str, Any]

VERSIONS = {
    "model": 6,
    "run": 3,
    "checkpoint": 3,
    "trial": 1,
    "cell": 2,
    "reproduction": 2,
    "tree": 1,
    "budget": 1,
    "schema": 2,
}

# What a run did before it had these fields.
_ADDED_FIELDS = {
    "fairness": "confidence",
    "min_ratio": 0.8,
    "min_size": 0,
    "backbone": "resnet50",
    "caution": 0.0,
    **dict.fromkeys(("use_group", "align_groups", "estimate_mixes", "erase_group"), False),
}
_OLD_MISSING = ("?", "NA", "n/a", "#n/a", "nan", "<na>", "null", "\\n")
_DAYS_TO_2027 = 20_819
_ADDED_TREE_FIELDS = {"protect": "weight", "delta": 0.0, "cut": "spectral", "mechanism": None}


def migrate(kind: str, document: Document) -> Document:
    """Returns a stored document of this kind in today's form, with its old `format_version`."""
    if kind == "tree":  # The first trees had one unit, and did not name it.
        return {"unit": None if document.get("epsilon") is None else "weight"} | document
    for version in range(document["format_version"], VERSIONS[kind]):
        if (kind, version) in _STEPS:
            document = _STEPS[kind, version](copy.deepcopy(document))
    return document


def saved_config(config: Document) -> Document:
    """Returns a config.json in today's form. It has no version, and only an older one changes."""
    is_older = {"k", "bera", "dfc", "displacement_weight"} <= config.keys()
    config = _config(config) if is_older else config
    return config | {"start": "mixture"} if config.get("start") == "aligned" else config


def comparable_inputs(run: Document, inputs: Document) -> tuple[Document, Document]:
    """Returns a stored run's description of its data and today's, as far as they can be compared.

    Before version 3, the checksums were of every pixel of pictures that are now read on demand.
    """
    stored = run.get("inputs", {})
    if run["format_version"] >= 3 or "checksum of the pictures" not in inputs.get("data", {}):
        return stored, inputs

    def without_checksums(part: Any) -> Any:
        if not isinstance(part, dict):
            return part
        names = (name for name in part if "checksum" not in name or "their" in name)
        return {name: without_checksums(part[name]) for name in names}

    return without_checksums(stored), without_checksums(inputs)


def checkpoint_arrays(version: int, tree: Document, like: Any) -> list[Any]:
    """Puts a checkpoint's arrays in order.

    Args:
        version: Of the checkpoint's format.
        tree: As orbax restored it.
        like: A state of the form that was saved.

    Returns:
        The arrays, in the order of that state's leaves.
    """
    if version > 1:
        return [tree[name] for name in sorted(tree)]

    def leaves(stored: Any, wanted: Any) -> Iterator[Any]:
        if not isinstance(wanted, dict):
            yield stored
            return
        for name in sorted(wanted):
            yield from leaves(stored.get(name, {}), wanted[name])

    # Version 1 knew only AdamW, whose state is its count of steps and two moments.
    names = "params", "first_moments", "second_moments"
    params, first, second = (leaves(tree[name], like.params) for name in names)
    step = tree["step"]
    memory = leaves(tree.get("memory", {}), like.memory)
    return [step, *params, step.copy(), *first, *second, *memory]


def _config(old: Document, shape: list[int] | None = None, num_groups: int = 0) -> Document:
    """A config of fair clustering. A sweep's has open fields, whose values follow from its data."""
    config = _with_falg(_ADDED_FIELDS | old)
    backbone = config.pop("backbone")
    caution = config.pop("caution")
    are_photographs = shape and len(shape) == 4 and max(shape[1:3]) > 64
    if are_photographs and config["encoder"] in (None, "mlp", "residual"):
        config["features"] = config["features"] or backbone
    if caution is not None:
        config["displacement_weight"] += caution
    elif config["displacement_weight"] == 1e-3:
        config["displacement_weight"] = None
    elif shape:
        config["displacement_weight"] += 12 * config["k"] * num_groups / shape[0]
    if type(config["reconstruction_weight"]) is int:  # Training passed over a whole number.
        config["reconstruction_weight"] = 1.0
    if "parts" in config:
        config["parts"] = _without_digests(config["parts"])
    return config


def _with_falg(value: Any) -> Any:
    """Falg went by its first author's name: as a method, a section, and a row of a table."""
    if isinstance(value, dict):
        return {_with_falg(name): _with_falg(inner) for name, inner in value.items()}
    old_name = r"^bera(?=$|\.delta$|\.overlapping$| @ )"
    return re.sub(old_name, "falg", value) if isinstance(value, str) else value


def _without_digests(part: Any) -> Any:
    if isinstance(part, dict):
        return {name: _without_digests(inner) for name, inner in part.items()}
    return part.partition(" (")[0]


def _model_3(model: Document) -> Document:
    """A table's model had no schema. Its decimal marks and orders of dates stay open."""
    fields = []
    for column in model.get("columns", ()):
        marks = [mark for mark in _OLD_MISSING if mark not in column["levels"]]
        kind = {"category": "string", "vector": "array"}.get(column["kind"], column["kind"])
        fields.append(
            {"name": column["name"], "type": kind, "role": "feature", "missingValues": marks}
        )
    schema = {"schema": {"fields": fields, "public": False}} if fields else {}
    config = _config(model["config"])
    config["use_group"] |= config["group_norm"]  # It could not estimate the group.
    return model | schema | {"config": config}


def _model_4(model: Document) -> Document:
    """A field did not say how to read a flag, a century, or a file's own missing values."""
    columns = {column["name"]: column for column in model.get("columns", ())}
    is_release = model.get("schema", {}).get("public") and all(map(_is_released, columns.values()))
    model["safe_to_pass_on"] = bool(is_release)
    _with_backbone_as_it_ran(model["config"])
    for field in model["schema"]["fields"] if columns else ():
        column = columns.get(field["name"], {})
        if is_release and column:
            column["known"] = None
        elif "?" not in field.get("missingValues", "?"):  # They came from --missing.
            field["fileMissingValues"] = False
        if column.get("usual") == [1, 1, 1]:
            field["flag"] = True
        if column.get("kind") == "date" and column["mean"] + 2 * column["scale"] > _DAYS_TO_2027:
            field["lastYear"] = 2076  # It may have learned of births in the future.
    return model


def _with_backbone_as_it_ran(config: Document) -> None:
    """A ResNet-50 that was trained ended in its last block, whatever `blocks` said."""
    if config.get("encoder") == "resnet50" and "resnet" in config:
        config["resnet"]["blocks"] = [16]


def _is_released(column: Document) -> bool:
    """Whether a column has the marks of a release's, which a fit's can have only by chance."""
    if column["kind"] == "category":
        return not column["skips_missing"] and len(column["shares"]) > len(column["levels"])
    return bool(column["limits"]) and not column["usual"] and column["median"] == column["mean"]


def _run_1(run: Document) -> Document:
    old = run["config"]
    inputs = run["inputs"]
    if "k" not in old:
        return run | {"config": _ADDED_TREE_FIELDS | old, "chosen": []}
    data = inputs["data"]
    config = _config(old, data["shape"], len(data["groups"]))
    config |= {"one_scale": False, "unequal_sizes": False, "cached_views": 0, "rule": "networks"}
    config["augmentation"] |= dict.fromkeys(("crop", "color", "solarize"), 0.0)
    # It did not record which of its values were defaults, so any may have been.
    chosen = [name for name, value in config.items() if not isinstance(value, dict)]
    chosen += [f"augmentation.{name}" for name in config["augmentation"]]
    for name in [name for name in inputs if name.startswith("trial ")]:
        trial = inputs[name] = _with_falg(inputs[name])
        if "caution" in trial:
            weight = trial.get("displacement_weight", old["displacement_weight"])
            trial["displacement_weight"] = weight + trial.pop("caution")
        if "backbone" in trial:
            trial["features"] = trial.pop("backbone")
    config.pop("sweep", None)  # The trials say the same.
    return run | {"config": config, "chosen": chosen}


def _run_2(run: Document) -> Document:
    """Pictures were not streamed, nor their groups estimated, and there were no bands or queues.

    A table's start was chosen anew on resuming, by rules that have changed since.
    """
    config = run["config"]
    if "k" not in config:
        return run
    _with_backbone_as_it_ran(config)
    chosen: Document = {"fill_groups": False, "correct_groups": False, "sinkhorn_queue": 0}
    chosen["scorecard_bands"] = False
    chosen |= {"sample_size": max(run["inputs"]["data"]["shape"][0], 8)}
    if config.get("encoder") == "residual" and config.get("align_groups") is not None:
        is_mixture = config["align_groups"] or config.get("start") == "mixture"
        chosen |= {
            "start": "mixture" if is_mixture else "kmeans",
            "align_groups": config["align_groups"],
            "linear_correction": bool(config.get("linear_correction")),
        }
    return run | {"config": config | chosen, "chosen": [*run["chosen"], *chosen]}


def _cell_1(cell: Document) -> Document:
    config = cell["arguments"].get("config", {})
    if "backbone" in config:
        config["features"] = config.pop("backbone")
    return _with_falg(cell)


_STEPS: dict[tuple[str, int], Callable[[Document], Document]] = {
    ("model", 3): _model_3,  # Versions 2 and 3 only added to version 1.
    ("model", 4): _model_4,
    ("run", 1): _run_1,
    ("run", 2): _run_2,
    ("cell", 1): _cell_1,
    ("reproduction", 1): _with_falg,
}
