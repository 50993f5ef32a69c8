"""The work of `fairjax cluster`: a fit, its audit, and the files of both."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from fairjax import fair
from fairjax._runtime import outputs, storage, workdirs
from fairjax.datasets import user_files
from fairjax.errors import InputError, listing, note
from fairjax.experiments import datasets, training
from fairjax.fair.config import Config
from fairjax.fair.inputs.arrays import checked_inputs, subset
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
) -> tuple[np.ndarray, Findings]:
    """Fills a folder with the results of `cluster`. Returns the [n, k] assignments and audit."""
    x, groups, labels = checked_inputs(rows.x), rows.groups, rows.labels
    weights.checked(rows.weights, len(x))
    if labels is not None:
        categories.encode_labels(labels, len(x))  # Any refusal comes before training.
    fitted = datasets.to_fit(categories.encode_groups(groups, len(x))[1], holdout, config["seed"])
    folder.mkdir(exist_ok=True)
    key, log = jax.random.key(config["seed"]), training.log_to(folder / workdirs.LOG)
    usable = fitted & ~user_files.are_blank(x)
    own = slice(None) if usable.all() else np.flatnonzero(usable)
    table, arguments = None, (key, subset(x, own), subset(groups, own), config)
    more: Any = {"sample_weight": subset(rows.weights, own), "schema": rows.schema}
    if len(ks) > 1:
        from fairjax.sweeps import cluster_counts  # It loads the trees' libraries too.

        model, records, table = cluster_counts.choose(*arguments, ks, progress, **more)
        for record in records:
            if log:
                log(record)
    else:
        model = fair.fit(*arguments, progress=progress, log=log, like=like, **more)
    if model.choice:
        note(model.choice)

    probs, kept = user_files.assigned(model, rows._replace(x=x)), user_files.renamed(rows.kept)
    findings = fair.examine(
        model, x, groups, labels, fitted=fitted, probs=probs, sample_weight=rows.weights
    )
    for part in filter(None, (findings, findings["held_out"])):
        part |= {"k_choice": table, "kept": [*kept]}
    safety = {"report.html": not show_pictures, outputs.PROFILES: True, "model": model.info.is_safe}
    findings["safe_to_pass_on"] = [name for name, is_safe in safety.items() if is_safe]
    if like:
        moved = user_files.assigned(like, rows._replace(x=x)).argmax(1) != probs.argmax(1)
        findings["like"] = {
            "moved": int(moved.sum()),
            "share": np.average(moved, weights=rows.weights).item(),
        }
    empty = model.config["k"] - sum(not own.get("set_aside") for own in findings["clusters"])
    if empty:
        note(f"{empty} of the {model.config['k']} clusters ended with no member.")
    fair.save(model, folder / "model")
    storage.write_json(folder / "metrics.json", findings)
    user_files.write_assignments(folder / "assignments.csv", probs, kept)
    if findings["held_out"]:
        storage.write_csv(folder / outputs.HELD_OUT, ["row"], np.argwhere(~fitted).tolist())
    _, contents = clustering.contents(
        findings, model, x, groups, labels, probs, rows.weights, show_pictures
    )
    (folder / "report.html").write_text(page.render(findings, source, contents), encoding="utf-8")
    if contents.profiles:
        header, *lines = ([*map(storage.as_plain_text, line)] for line in contents.profiles)
        storage.write_csv(folder / outputs.PROFILES, header, lines)
    return probs, findings
