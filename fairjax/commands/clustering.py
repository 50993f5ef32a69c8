"""The work of `fairjax cluster`: a fit, its audit, and the files of both."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from fairjax import fair
from fairjax._runtime import outputs, stages, storage, workdirs
from fairjax.commands import assignments, review
from fairjax.datasets import dataset, user_files
from fairjax.errors import InputError, listing, note
from fairjax.fair.config import Config
from fairjax.fair.inputs.arrays import checked_inputs, subset
from fairjax.fair.train.loop import Log
from fairjax.metrics import categories, weights
from fairjax.metrics.findings import Findings
from fairjax.report import clustering, outcomes, page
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


class Options(NamedTuple):
    """The flags of `commands.cluster` that are not in the config.

    Attributes:
        progress: Show progress on stderr.
        holdout: The share of the rows to keep out of the fit; by default it follows their number.
        ks: The numbers of clusters to choose among, if there are several.
        like: An earlier model to start from.
        show_pictures: Put some members' pictures in the report.
        probabilities: Write every cluster's probability beside the assignments.
        review: How many rows to draw for labelling.
    """

    progress: bool = False
    holdout: float | None = None
    ks: Sequence[int] = ()
    like: fair.Model | None = None
    show_pictures: bool = False
    probabilities: bool = False
    review: int | None = None


def write(
    rows: user_files.UserData, source: str, config: Config, folder: Path, options: Options
) -> tuple[np.ndarray, Findings]:
    """Fills a folder with the results of `cluster`.

    Args:
        rows: The user's data.
        source: What the report calls it.
        config: A checked config.
        folder: Where to write.
        options: The other flags.

    Returns:
        The [n, k] probabilities, and the audit.
    """
    rows = rows._replace(x=checked_inputs(rows.x))
    x, groups, labels = rows[:3]
    weights.checked(rows.weights, len(x))
    # Any refusal comes before training.
    if labels is not None:
        categories.encode_labels(labels, len(x))
    outcomes.check(rows.outcomes)
    review.check(options.review, rows, max(options.ks, default=config["k"]))
    group_ids = categories.encode_groups(groups, len(x))[1]
    holdout = (options.holdout or 0) if groups is None else options.holdout
    is_fitted = dataset.to_fit(group_ids, holdout, config["seed"])
    folder.mkdir(exist_ok=True)
    log = workdirs.log_to(folder / workdirs.LOG)
    is_usable = is_fitted & ~assignments.are_blank(x)
    model, k_choice = _fit(rows, is_usable, config, options, log)
    if model.choice:
        note(model.choice)

    with stages.stage("Assigning rows"):
        probs = assignments.assigned(model, rows)
    k = probs.shape[1]
    kept = assignments.renamed(rows.kept, k * options.probabilities, bool(model.names))
    findings = fair.examine(
        model, x, groups, labels, fitted=is_fitted, probs=probs, sample_weight=rows.weights
    )
    for part in filter(None, (findings, findings["held_out"])):
        part |= {"k_choice": k_choice, "kept": [*kept]}
    safety = {
        "report.html": not options.show_pictures,
        outputs.PROFILES: True,
        outputs.OUTCOMES: rows.outcomes is not None,
        "model": model.info.is_safe,
    }
    findings["safe_to_pass_on"] = [name for name, is_safe in safety.items() if is_safe]
    if options.like:
        has_moved = assignments.assigned(options.like, rows).argmax(1) != probs.argmax(1)
        share = np.average(has_moved, weights=rows.weights).item()
        findings["like"] = {"moved": int(has_moved.sum()), "share": share}
    if empty := k - sum(not cluster.get("set_aside") for cluster in findings["clusters"]):
        note(f"{empty} of the {k} clusters ended with no member.")

    reported, contents = clustering.contents(
        findings,
        model,
        x,
        groups,
        labels,
        probs,
        rows.weights,
        options.show_pictures,
        rows.outcomes,
    )
    findings = dict(reported)
    fair.save(model, folder / "model")
    storage.write_json(folder / "metrics.json", findings)
    with (folder / "assignments.csv").open("wb") as file:
        assignments.write(file, probs, kept, options.probabilities, model.names)
    (folder / "report.html").write_text(page.render(findings, source, contents), encoding="utf-8")
    if findings["held_out"]:
        storage.write_csv(folder / outputs.HELD_OUT, ["row"], np.argwhere(~is_fitted).tolist())
    if rows.outcomes is not None:
        outcomes.write(folder / outputs.OUTCOMES, findings["outcomes"])
    if options.review:
        review.write(folder / outputs.REVIEW, rows, probs, kept, options.review, config["seed"])
    if contents.profiles:
        header, *lines = ([*map(storage.as_plain_text, line)] for line in contents.profiles)
        storage.write_csv(folder / outputs.PROFILES, header, lines)
    return probs, findings


def _fit(
    rows: user_files.UserData,
    is_used: np.ndarray,
    config: Config,
    options: Options,
    log: Log | None,
) -> tuple[fair.Model, list[dict[str, Any]] | None]:
    """The model of some of the rows, and the figures of each k if several were tried."""
    used = slice(None) if is_used.all() else np.flatnonzero(is_used)
    arguments = (
        jax.random.key(config["seed"]),
        subset(rows.x, used),
        subset(rows.groups, used),
        config,
    )
    more: Any = {"sample_weight": subset(rows.weights, used), "schema": rows.schema}
    if len(options.ks) <= 1:
        return fair.fit(
            *arguments, progress=options.progress, log=log, like=options.like, **more
        ), None
    from fairjax.sweeps import cluster_counts  # It loads the trees' libraries too.

    model, records, table = cluster_counts.choose(*arguments, options.ks, options.progress, **more)
    for record in records:
        if log:
            log(record)
    return model, table
