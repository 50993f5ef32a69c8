"""`fairjax cluster`."""

from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from fairjax import fair, report
from fairjax._runtime import outputs, storage, workdirs
from fairjax._runtime.storage import PathLike
from fairjax.commands import assignments, user_files
from fairjax.commands.user_files import Columns
from fairjax.errors import InputError, note
from fairjax.experiments import splits, training
from fairjax.fair.config import Config, checked
from fairjax.fair.inputs.preprocessing import checked_inputs
from fairjax.fair.inputs.rows import subset
from fairjax.metrics import categories
from fairjax.metrics.findings import Findings


def cluster(
    data: PathLike,
    k: int | Sequence[int],
    out: PathLike,
    *,
    sensitive: Columns = None,
    label: str | None = None,
    features: Columns = None,
    decimal: str | None = None,
    method: str | None = None,
    seed: int | None = None,
    config: Config | None = None,
    overwrite: bool = False,
    progress: bool = False,
    use_group: bool = False,
    fairness: str | None = None,
    min_ratio: float | None = None,
    min_size: int | None = None,
    holdout: float | None = None,
    keep: Columns = None,
    show_pictures: bool = False,
) -> Findings:
    """Fits a model on a file, and writes it with every row's assignment and their audit.

    `k` may be several numbers to choose from, such as `range(2, 9)`. `config` is as for `fair.fit`,
    and may carry parts. Returns the content of metrics.json.
    """
    ks = k if isinstance(k, Sequence) else [k]
    if not ks:
        raise InputError("There is no k to choose from. Give one or more.")
    flags: dict[str, object] = {
        "k": ks[0],
        "method": method,
        "seed": seed,
        "use_group": use_group or None,
    }
    flags |= {"fairness": fairness, "min_ratio": min_ratio, "min_size": min_size}
    given = checked({"keep_ids": bool(features), **(config or {})})
    config = checked(given | {name: value for name, value in flags.items() if value is not None})
    splits.check_holdout(holdout)
    with outputs.writing(out, outputs.CLUSTERS, overwrite) as stage:
        rows = user_files.for_training(Path(data), sensitive, label, features, decimal, keep)
        source = Path(data).resolve().name
        return write_clustering(rows, source, config, stage, progress, holdout, ks, show_pictures)[
            1
        ]


def write_clustering(
    rows: user_files.UserData,
    source: str,
    config: Config,
    folder: Path,
    progress: bool,
    holdout: float | None = None,
    ks: Sequence[int] = (),
    show_pictures: bool = False,
) -> tuple[np.ndarray, Findings]:
    """Fills a folder with the results of `cluster`. Returns the [n, k] assignments and audit."""
    x, groups, labels = checked_inputs(rows.x), rows.groups, rows.labels
    if labels is not None:
        categories.encode_labels(labels, len(x))  # Any refusal comes before training.
    fitted = splits.to_fit(categories.encode_groups(groups, len(x))[1], holdout, config["seed"])
    folder.mkdir(exist_ok=True)
    key, log = jax.random.key(config["seed"]), training.log_to(folder / workdirs.LOG)
    own = slice(None) if fitted.all() else np.flatnonzero(fitted)
    table = None
    if len(ks) > 1:
        from fairjax.sweeps import cluster_counts  # It loads the trees' libraries too.

        model, records, table = cluster_counts.choose(
            key, subset(x, own), subset(groups, own), config, ks, progress
        )
        for record in records:
            if log:
                log(record)
    else:
        model = fair.fit(
            key, subset(x, own), subset(groups, own), config, progress=progress, log=log
        )
    if model.choice:
        note(model.choice)

    probs, kept = fair.assign(model, x, groups), assignments.renamed(rows.kept)
    findings = fair.examine(model, x, groups, labels, fitted=fitted, probs=probs)
    for part in filter(None, (findings, findings["held_out"])):
        part |= {"k_choice": table, "kept": [*kept]}
    if empty := model.config["k"] - len(findings["clusters"]):
        note(f"{empty} of the {model.config['k']} clusters ended with no member.")
    fair.save(model, folder / "model")
    storage.write_json(folder / "metrics.json", findings)
    assignments.write(folder / "assignments.csv", probs, kept)
    if findings["held_out"]:
        storage.write_csv(folder / outputs.HELD_OUT, ["row"], np.argwhere(~fitted).tolist())
    page = report.html(
        findings,
        x,
        groups,
        labels,
        model=model,
        clusters=probs,
        source=source,
        show_pictures=show_pictures,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    return probs, findings
