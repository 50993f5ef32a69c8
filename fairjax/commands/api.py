"""Each subcommand as a function. Its arguments are the flags, and its docstring is their help.

Each loads its libraries when it is called, so that `fairjax --help` answers at once.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairjax import report
from fairjax._runtime import folders, outputs, storage
from fairjax._runtime.storage import PathLike
from fairjax.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from fairjax.fair.config import Config
    from fairjax.hierarchy import Tree
    from fairjax.privacy.budget import Statement

Columns = str | Sequence[str] | None


def demo(
    out: PathLike = "fairjax-demo", *, overwrite: bool = False, progress: bool = False
) -> tuple[str, Tree]:
    """Runs both methods on built-in data.

    Args:
        out: Where to write.
        overwrite: Replace an earlier result there.

    Returns:
        A summary, and the private tree.

    Example:
        fairjax demo --out fairjax-demo
    """
    from fairjax.commands import tour

    with outputs.writing(out, outputs.DEMO, overwrite) as stage:
        digits = tour.cluster_digits(stage / "cluster", progress)
        people = tour.cluster_people(stage / "table", progress)
        characters, tree = tour.cluster_characters(stage / "tree", progress)
    return f"{digits}\n\n{people}\n\n{characters}", tree


def cluster(
    data: PathLike,
    k: int | Sequence[int],
    out: PathLike,
    *,
    sensitive: Columns = None,
    label: str | None = None,
    features: Columns = None,
    keep: Columns = None,
    decimal: str | None = None,
    encoding: str | None = None,
    method: str | None = None,
    fairness: str | None = None,
    min_ratio: float | None = None,
    min_size: int | None = None,
    use_group: bool = False,
    holdout: float | None = None,
    show_pictures: bool = False,
    seed: int | None = None,
    config: Config | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Clusters with equal confidence, or balance, across groups.

    Args:
        data: A table (CSV, TSV, xlsx, Parquet), a folder of pictures, or an .npz.
        k: The number of clusters, or a range to pick from.
        out: Where to write the model, each row's assignment and their audit.
        sensitive: A table's column of groups. Several mean their combinations.
        label: A table's true classes, for scoring only.
        features: The columns to use; by default all others.
        keep: Columns, such as ids, to copy to the output.
        decimal: The decimal mark of numbers such as 1,500: point or comma.
        encoding: Of a text file, such as cp1250, if it is not Unicode or Windows-1252.
        method: Ours, equalized (default); or dfc, fcmi, kmeans, resnet or falg.
        fairness: Make equal the groups' confidence (default), or their rates: balance.
        min_ratio: The least ratio of two groups' rates of getting into a cluster; 0.8 by default.
        min_size: The fewest rows in a cluster; 10 to 50 for a table.
        use_group: Let a table's model read the sensitive column when it predicts.
        holdout: The share of rows to judge on and not fit; 0.25, or 0 under 2,000 rows.
        show_pictures: Put some members' pictures in the report.
        seed: For training; 0 by default.
        config: Settings, as for `fair.fit`: an ml_collections file, or --config.FIELD=VALUE.
        overwrite: Replace an earlier result.

    Returns:
        The content of metrics.json.

    Example:
        fairjax cluster people.csv --k 5 --sensitive sex --out result
    """
    from fairjax.commands import clustering, user_files
    from fairjax.fair.config import checked

    ks = k if isinstance(k, Sequence) else [k]
    if not ks:
        raise InputError("There is no k to choose from. Give one or more.")
    if holdout is not None and not 0 <= holdout < 1:
        raise InputError(f"--holdout is {holdout}. Give a share from 0 to below 1, such as 0.25.")
    config = {"keep_ids": bool(features), **(config or {})}
    config = checked(config, k=ks[0], method=method, seed=seed, use_group=use_group or None)
    config = checked(config, fairness=fairness, min_ratio=min_ratio, min_size=min_size)
    with outputs.writing(out, outputs.CLUSTERS, overwrite) as stage:
        rows = user_files.for_training(
            Path(data), sensitive, label, features, keep, decimal, encoding
        )
        source = Path(data).resolve().name
        _, found = clustering.write(
            rows, source, config, stage, progress, holdout, ks, show_pictures
        )
        return found


def predict(
    model: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    keep: Columns = None,
    sensitive: Columns = None,
    decimal: str | None = None,
    encoding: str | None = None,
    config: Config | None = None,
    overwrite: bool = False,
) -> np.ndarray:
    """Assigns new rows with a saved model.

    Args:
        model: The folder that `fairjax cluster` wrote.
        data: Rows in the form of the training data.
        out: The CSV file to write.
        keep: Columns, such as ids, to copy to the output.
        sensitive: If the model needs groups, and their column has a new name.
        decimal: The decimal mark of numbers such as 1,500: point or comma.
        encoding: Of a text file, such as cp1250, if it is not Unicode or Windows-1252.
        config: If the model has its own encoder or method: the config that carries it.
        overwrite: Replace an earlier result.

    Returns:
        [n, k] probabilities.

    Example:
        fairjax predict result newcomers.csv --out assigned.csv
    """
    from fairjax import fair
    from fairjax.commands import user_files
    from fairjax.fair.config import checked, parts_of

    out = Path(out)
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out the name of a CSV file.")
    if out.resolve() == Path(data).resolve():
        raise InputError(f"{out} is the data itself. Give --out another name.")
    outputs.check_file(out, overwrite, None if keep else ())
    parts = parts_of(checked(config or {}))
    loaded = fair.load(model, encoder=parts.encoder, method=parts.method)
    rows = user_files.for_model(Path(data), loaded, sensitive, keep, decimal, encoding)
    probs, kept = fair.assign(loaded, rows.x, rows.groups), user_files.renamed(rows.kept)
    with folders.staged_file(out) as part:
        user_files.write_assignments(part, probs, kept)
        outputs.check_file(out, overwrite, [*kept])  # Another command may have come first.
    return probs


def audit(
    table: PathLike,
    *,
    cluster: str,
    sensitive: str | Sequence[str],
    label: str | None = None,
    confidence: str | None = None,
    features: Columns = None,
    selected: Columns = None,
    min_ratio: float = 0.8,
    decimal: str | None = None,
    encoding: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Scores any clustering, and tells whether its gaps are real.

    Args:
        table: CSV, TSV, xlsx or Parquet.
        cluster: The column of each row's cluster.
        sensitive: The column of groups. Several mean their combinations.
        label: The column of true classes.
        confidence: The column of the probability of each row's cluster.
        features: What was clustered, for cost_ratio and the profiles.
        selected: Apply the rule to these favorable clusters only.
        min_ratio: The least ratio of two groups' rates of getting into a cluster; 0.8 by default.
        decimal: The decimal mark of numbers such as 1,500: point or comma.
        encoding: Of a text file, such as cp1250, if it is not Unicode or Windows-1252.
        out: Where to write the report.
        overwrite: Replace an earlier result there.

    Returns:
        The content of metrics.json.

    Example:
        fairjax audit segments.csv --cluster segment --sensitive sex,age_band --out audit
    """
    from fairjax import metrics
    from fairjax.commands import user_files
    from fairjax.io.tables import open_table
    from fairjax.metrics.findings import check_ratio

    check_ratio(min_ratio)
    writing = outputs.writing(out, outputs.AUDIT, overwrite) if out else contextlib.nullcontext()
    with writing as folder:
        rows = open_table(table, decimal, encoding)
        cluster, attributes = rows.find(cluster), rows.find_all(sensitive)
        label, confidence = (name and rows.find(name) for name in (label, confidence))
        told = [cluster, *attributes, label, confidence]
        chosen = [n for n in rows.find_all(features) if n not in told] if features else None
        findings = metrics.examine(
            rows.categories(cluster),
            rows.groups(attributes),
            rows.categories(label) if label else None,
            confidence=user_files.probabilities(rows, confidence) if confidence else None,
            min_ratio=min_ratio,
            features=None if chosen is None else user_files.encoded(rows, chosen),
            selected=selected,
        )
        if folder:
            roles: Any = {"labels": label, "clusters": cluster, "confidence": confidence}
            source = Path(table).name
            page = report.html(findings, rows, attributes, **roles, source=source, features=chosen)
            storage.write_json(folder / "metrics.json", findings)
            (folder / "report.html").write_text(page, encoding="utf-8")
    return findings


def tree(
    graph: PathLike,
    out: PathLike,
    *,
    epsilon: float | None = None,
    no_privacy: bool = False,
    protect: str | None = None,
    nodes: PathLike | None = None,
    delta: float | None = None,
    person: str | None = None,
    item: str | None = None,
    budget: PathLike | None = None,
    k: int | None = None,
    color_by: str | None = None,
    seed: int | None = None,
    method: Any = None,
    cut: Any = "spectral",
    sensitivity: float | None = None,
    min_weight: float | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **layout: Any,
) -> Tree:
    """Builds a hierarchy that keeps weights, events, ties or people private.

    Args:
        graph: An edge list, contact log, similarity matrix, Matrix Market, GraphML, GML, GEXF or
            Pajek file.
        out: Where to write.
        epsilon: The privacy loss; small is safer.
        no_privacy: Use the true weights.
        protect: What to hide, needed with --epsilon: weight; or, with --nodes, event, edge or
            person.
        nodes: A table whose first column lists the public nodes.
        delta: Under person, allow Gaussian noise, as at 1e-6.
        person: For a tree of items, the column of who had the item.
        item: For a tree of items, the column of the items.
        budget: Spend from this file of `fairjax budget`.
        k: Also cut the tree into this many clusters.
        color_by: A public column of --nodes, for tree.html.
        seed: Makes the noise repeatable, and so NOT private.
        method: denoised (default), shift, input-perturbation or topology.
        cut: spectral (default), or arv for up to 64 nodes.
        sensitivity: The total change in weight, or number of events, to hide; 1 by default.
        min_weight: The publicly known least weight; 1 by default.
        overwrite: Replace an earlier result.
        **layout: As for `io.read_graph`.

    Example:
        fairjax tree contacts.csv --protect edge --nodes staff.csv --epsilon 4 --k 5 --out result
    """
    import jax

    from fairjax import hierarchy, io
    from fairjax._runtime import hosts
    from fairjax.commands import trees
    from fairjax.hierarchy.api import checked_cut, checked_method
    from fairjax.hierarchy.tree import check_k
    from fairjax.hierarchy.units import mechanism
    from fairjax.privacy import guarantee

    if no_privacy == (epsilon is not None):
        raise InputError("Give exactly one of --epsilon and --no-privacy.")
    if no_privacy and (method, sensitivity, min_weight, delta) != (None,) * 4:
        raise InputError(
            "--method, --sensitivity, --min-weight and --delta concern the noise, and --no-privacy "
            "adds none. Leave them out, or give --epsilon."
        )
    is_private, method = not no_privacy and seed is None, method or "denoised"
    terms = guarantee.checked_terms(
        protect or ("weight" if no_privacy else None),
        1.0 if epsilon is None else epsilon,
        1.0 if sensitivity is None else sensitivity,
        delta,
    )
    protect = terms.unit
    if is_private:
        guarantee.check_private(terms)
    checked_method(method, protect)
    trees.check_unit(protect, no_privacy, nodes, person, item, min_weight)
    if budget is not None:
        if not is_private:
            raise InputError(
                "A tree made with --seed or --no-privacy protects nothing, so no budget could "
                "cover it. Leave out that flag, or --budget."
            )
        hierarchy.Budget(budget).check(terms)
    listed = None if nodes is None else io.read_nodes(nodes)
    if listed is not None and not no_privacy:
        trees.check_public(listed, Path(str(nodes)), Path(graph), person, item)
        mechanism.check_size(terms, len(listed))
    colors = trees.colors_of(listed, color_by, nodes)

    with outputs.writing(out, outputs.TREE, overwrite, is_private) as stage:
        data = trees.read(graph, listed, person, item, layout, not no_privacy, protect)
        if isinstance(data, hierarchy.Graph):
            data = hierarchy.as_graph(data, min_weight=min_weight)
        checked_cut(cut, len(data.nodes))
        check_k(1 if k is None else k, len(data.nodes))

        if progress:
            hosts.announce(jax.devices()[:1])
        noise_key, search_key = jax.random.split(jax.random.key(seed or 0))
        release: Any = None
        if no_privacy:
            result = hierarchy.build_without_privacy(search_key, data, cut=cut)
        else:
            unit: Any = {"protect": protect, "delta": terms.delta, "sensitivity": terms.sensitivity}
            if is_private:
                release = hierarchy.release(data, terms.epsilon, **unit, budget=budget)
            else:
                release = hierarchy.simulate_release(noise_key, data, terms.epsilon, **unit)
            result = hierarchy.build(search_key, release, method, cut=cut)
        trees.write_tree(result, k, stage, release, colors)
    return result


def budget(file: PathLike, *, total: float | None = None, delta: float | None = None) -> Statement:
    """Opens an account of privacy spent, or lists it.

    Args:
        file: The account.
        total: Open it, with this much ε.
        delta: And this much δ; 0 by default.

    Example:
        fairjax budget study.json --total 4
    """
    from fairjax.privacy.budget import Budget

    if total is None and delta is not None:
        raise InputError(
            "--delta is set when a budget is opened. Give --total too, or leave it out."
        )
    return (Budget(file) if total is None else Budget.open(file, total, delta or 0.0)).statement()


def cost(
    graph: PathLike,
    tree: PathLike,
    *,
    nodes: PathLike | None = None,
    person: str | None = None,
    item: str | None = None,
    **layout: Any,
) -> float:
    """Gives a tree's Dasgupta cost on the true weights, which is not private.

    Args:
        graph: The file that the tree was built from.
        tree: The folder that `fairjax tree` wrote.
        nodes: A table whose first column lists the public nodes; by default the tree's.
        person: For a tree of items, the column of who had the item.
        item: For a tree of items, the column of the items.
        **layout: As for `io.read_graph`.

    Example:
        fairjax cost contacts.csv result
    """
    from fairjax import hierarchy, io
    from fairjax.commands import trees

    saved = hierarchy.load(tree)
    unit = saved.privacy["unit"] or "weight"
    trees.check_columns(unit == "person", person, item)
    listed = saved.nodes if unit != "weight" or person else None
    listed = listed if nodes is None else io.read_nodes(nodes)
    data = trees.read(graph, listed, person, item, layout, False, unit)
    return hierarchy.dasgupta_cost(saved, data)
