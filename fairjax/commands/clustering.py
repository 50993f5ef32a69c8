"""The work of `fairjax cluster`: a fit, its audit, and the files of both."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from fairjax import fair
from fairjax._runtime import outputs, storage, workdirs
from fairjax.commands import assignments
from fairjax.datasets import user_files
from fairjax.errors import InputError, listing, note
from fairjax.experiments import datasets, training
from fairjax.fair.config import Config
from fairjax.fair.inputs.arrays import checked_inputs, subset
from fairjax.fair.train.loop import Log
from fairjax.metrics import categories, weights
from fairjax.metrics.findings import Findings
from fairjax.report import clustering, page
from fairjax.schema import columns
from fairjax.schema.fields import Schema


def check_features(earlier: Schema, schema: Schema) -> None:
    """Refuses a refit from which the earlier model could not place the rows."""
    used = {columns.plain(field.name) for field in schema.having("feature")}
    if lost := [f.name for f in earlier.having("feature") if columns.plain(f.name) not in used]:
        raise InputError(
            f"The earlier model reads {listing(lost)}, so --like needs that as a feature too. "
            "Keep it, or leave out --like."
        )


def write(
    rows: user_files.UserData,
    source: str,
    config: Config,
    folder: Path,
    progress: bool,
    holdout: float | None = None,
    ks: Sequence[int] = (),
    show_pictures: bool = False,
    like: fair.Model | None = None,
    probabilities: bool = False,
) -> tuple[np.ndarray, Findings]:
    """Fills a folder with the results of `cluster`.

    Args:
        rows: The user's data.
        source: What the report calls it.
        config: A checked config.
        folder: Where to write.
        progress: Show progress on stderr.
        holdout: The share of the rows to keep out of the fit; by default it follows their number.
        ks: The numbers of clusters to choose among, if there are several.
        show_pictures: Put some members' pictures in the report.
        like: An earlier model to start from.
        probabilities: Write every cluster's probability beside the assignments.

    Returns:
        The [n, k] probabilities, and the audit.
    """
    rows = rows._replace(x=checked_inputs(rows.x))
    x, groups, labels = rows[:3]
    weights.checked(rows.weights, len(x))
    if labels is not None:
        categories.encode_labels(labels, len(x))  # Any refusal comes before training.
    group_ids = categories.encode_groups(groups, len(x))[1]
    is_fitted = datasets.to_fit(group_ids, holdout, config["seed"])
    folder.mkdir(exist_ok=True)
    log = training.log_to(folder / workdirs.LOG)
    is_usable = is_fitted & ~assignments.are_blank(x)
    model, k_choice = _fit(rows, is_usable, config, ks, progress, log, like)
    if model.choice:
        note(model.choice)

    probs = assignments.assigned(model, rows)
    k = probs.shape[1]
    kept = assignments.renamed(rows.kept, k if probabilities else 0)
    findings = fair.examine(
        model, x, groups, labels, fitted=is_fitted, probs=probs, sample_weight=rows.weights
    )
    for part in filter(None, (findings, findings["held_out"])):
        part |= {"k_choice": k_choice, "kept": [*kept]}
    safety = {"report.html": not show_pictures, outputs.PROFILES: True, "model": model.info.is_safe}
    findings["safe_to_pass_on"] = [name for name, is_safe in safety.items() if is_safe]
    if like:
        has_moved = assignments.assigned(like, rows).argmax(1) != probs.argmax(1)
        share = np.average(has_moved, weights=rows.weights).item()
        findings["like"] = {"moved": int(has_moved.sum()), "share": share}
    if empty := k - sum(not cluster.get("set_aside") for cluster in findings["clusters"]):
        note(f"{empty} of the {k} clusters ended with no member.")

    fair.save(model, folder / "model")
    storage.write_json(folder / "metrics.json", findings)
    assignments.write(folder / "assignments.csv", probs, kept, probabilities)
    if findings["held_out"]:
        storage.write_csv(folder / outputs.HELD_OUT, ["row"], np.argwhere(~is_fitted).tolist())
    _, contents = clustering.contents(
        findings, model, x, groups, labels, probs, rows.weights, show_pictures
    )
    (folder / "report.html").write_text(page.render(findings, source, contents), encoding="utf-8")
    if contents.profiles:
        header, *lines = ([*map(storage.as_plain_text, line)] for line in contents.profiles)
        storage.write_csv(folder / outputs.PROFILES, header, lines)
    return probs, findings


def _fit(
    rows: user_files.UserData,
    is_used: np.ndarray,
    config: Config,
    ks: Sequence[int],
    progress: bool,
    log: Log | None,
    like: fair.Model | None,
) -> tuple[fair.Model, list[dict[str, Any]] | None]:
    """The model of some of the rows, and the figures of each k if several were tried."""
    used = slice(None) if is_used.all() else np.flatnonzero(is_used)
    arguments = (
        jax.random.key(config["seed"]),
        subset(rows.x, used),
        subset(rows.groups, used),
        config,
    )
    options: Any = {"sample_weight": subset(rows.weights, used), "schema": rows.schema}
    if len(ks) <= 1:
        return fair.fit(*arguments, progress=progress, log=log, like=like, **options), None
    from fairjax.sweeps import cluster_counts  # It loads the trees' libraries too.

    model, records, table = cluster_counts.choose(*arguments, ks, progress, **options)
    for record in records:
        if log:
            log(record)
    return model, table
