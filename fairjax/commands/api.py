"""Each subcommand as a function. Its arguments are the flags, and its docstring is their help.

Each loads its libraries when it is called, so that `fairjax --help` answers at once.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairjax._runtime import folders, outputs, storage
from fairjax._runtime.storage import PathLike
from fairjax.errors import InputError, note
from fairjax.schema.declared import Declared, Names

if TYPE_CHECKING:
    import numpy as np

    from fairjax.fair.config import Config
    from fairjax.hierarchy import Tree
    from fairjax.privacy.budget import Statement
    from fairjax.schema.fields import Schema
    from fairjax.segments import Publication, Topics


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
        return tour.run(stage, progress)


def cluster(
    data: PathLike,
    k: int | Sequence[int],
    out: PathLike,
    *,
    method: str | None = None,
    fairness: str | None = None,
    min_ratio: float | None = None,
    min_size: int | None = None,
    use_group: bool = False,
    separately: bool = False,
    like: PathLike | None = None,
    holdout: float | None = None,
    probabilities: bool = False,
    review: int | None = None,
    show_pictures: bool = False,
    text_encoder: str | None = None,
    seed: int | None = None,
    config: Config | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **columns: Any,
) -> dict[str, Any]:
    """Clusters with equal confidence, or balance, across any groups.

    Args:
        data: A table (CSV, xlsx, Parquet, SPSS, Stata), a folder of pictures, or an .npz.
        k: The number of clusters, or a range to pick from.
        out: Where to write the model, each row's assignment and their audit.
        method: Ours, equalized (default); or dfc, fcmi, kmeans, resnet or falg.
        fairness: Make equal the groups' confidence (default), or their rates: balance.
        min_ratio: The least ratio of two groups' rates of getting into a cluster; 0.8 by default.
        min_size: The fewest rows in a cluster; for balance, enough to keep the ratio on new rows.
        use_group: Let the model read each row's group when it predicts.
        separately: Balance and audit each sensitive column on its own, not their combinations.
        like: An earlier result, whose schema, clusters and their numbers to start from.
        holdout: The share of rows to judge on and not fit; 0.25, or 0 under 2,000 rows.
        probabilities: Add the probability of every cluster to the assignments, as p_0, p_1, ...
        review: Draw this many rows into review.csv, to be labelled and given to `fairjax audit`.
        show_pictures: Put some members' pictures in the report.
        text_encoder: A sentence encoder's name on Hugging Face, or its folder; a multilingual one
            by default.
        seed: For training; 0 by default.
        config: Settings, as for `fair.fit`: an ml_collections file, or --config.FIELD=VALUE.
        overwrite: Replace an earlier result.
        **columns: What a table's columns are: the fields of `Declared`, such as `sensitive`.

    Returns:
        The content of metrics.json.

    Example:
        fairjax cluster people.csv --k 5 --sensitive sex --out result
    """
    from fairjax import fair
    from fairjax.commands import clustering
    from fairjax.datasets import user_files
    from fairjax.fair.config import checked, parts_of

    ks = k if isinstance(k, Sequence) else [k]
    if not ks:
        raise InputError("There is no k to choose from. Give one or more.")
    if holdout is not None and not 0 <= holdout < 1:
        raise InputError(f"--holdout is {holdout}. Give a share from 0 to below 1, such as 0.25.")
    config = checked(config or {}, k=ks[0], method=method, seed=seed, fairness=fairness)
    config = checked(config, min_ratio=min_ratio, min_size=min_size, text_encoder=text_encoder)
    config = checked(config, use_group=use_group or None, separately=separately or None)
    if like is not None and len(ks) > 1:
        raise InputError("--like keeps the earlier model's clusters. Give its k, and no range.")
    earlier = None if like is None else fair.load(like, **parts_of(config).for_prediction())
    with outputs.writing(out, outputs.CLUSTERS, overwrite) as stage:
        known = earlier.schema if earlier else None
        rows = user_files.for_training(Path(data), Declared(**columns), known)
        if known and rows.schema:
            clustering.check_features(known, rows.schema)
        options = clustering.Options(
            progress, holdout, ks, earlier, show_pictures, probabilities, review
        )
        with user_files.explained(rows.schema, only_errors=progress):
            return clustering.write(rows, Path(data).resolve().name, config, stage, options)[1]


def schema(table: PathLike, out: PathLike, *, overwrite: bool = False, **columns: Any) -> Schema:
    """Writes down how a table would be read, for you to edit and give back with --schema.

    Args:
        table: CSV, xlsx, Parquet, SPSS or Stata.
        out: The JSON file to write.
        overwrite: Replace an earlier schema.
        **columns: As for `cluster`.

    Returns:
        The schema.

    Example:
        fairjax schema survey.csv --sensitive sex --out schema.json
    """
    from fairjax.io.tables import open_table
    from fairjax.schema import inference
    from fairjax.schema.inference import drafts

    out, declared = Path(out), Declared(**columns)
    outputs.check_file(out, overwrite, outputs.is_schema)
    rows = open_table(table, declared)
    drafted, content = drafts.draft(rows, *inference.settle(rows, declared))
    with folders.staged_file(out) as part:
        storage.write_json(part, content)
    return drafted


def predict(
    model: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    keep: Names = None,
    sensitive: Names = None,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    pictures_in: PathLike | None = None,
    text_encoder: str | None = None,
    config: Config | None = None,
    probabilities: bool = False,
    explain: bool = False,
    allow_drift: bool = False,
    overwrite: bool = False,
    show: Callable[[str], None] | None = None,
) -> np.ndarray:
    """Assigns new rows with a saved model.

    Args:
        model: The folder that `fairjax cluster` or `publish` wrote.
        data: Rows in the form of the training data. CSV and Parquet may have any length.
        out: The CSV file to write.
        keep: Names, such as ids, to copy to the output.
        sensitive: If the model needs groups, and their column has a new name.
        decimal: The decimal mark of numbers such as 1,500: point or comma.
        dates: The order of dates such as 01/02/2024, if not the fit's: day-first or month-first.
        encoding: Of a text file, such as cp1250, if it is not Unicode or Windows-1252.
        pictures_in: The folder of the pictures that a table names, if it is not the table's.
        text_encoder: Another place of the model's sentence encoder.
        config: If the model has its own encoder or method: the config that carries it.
        probabilities: Add the probability of every cluster, as p_0, p_1, ...
        explain: Add the three columns that most favored each row's cluster over the runner-up.
        allow_drift: Go on though a feature is lost, or seems to be in another unit.
        overwrite: Replace an earlier result.

    Returns:
        [n, k] probabilities, NaN for a row with no feature. `show` gets a text that compares the
        clusters' shares, the columns and their blanks with the fit's.

    Example:
        fairjax predict result newcomers.csv --out assigned.csv
    """
    from fairjax import fair
    from fairjax.commands import assignments, predicting
    from fairjax.fair.config import checked, parts_of

    out = Path(out)
    if out.resolve() == Path(data).resolve():
        raise InputError(f"{out} is the data itself. Give --out another name.")
    outputs.check_file(out, overwrite, lambda path: outputs.are_assignments(path, None))
    parts = parts_of(checked(config or {}))
    loaded = fair.load(model, **parts.for_prediction(), text_encoder=text_encoder)
    spelling: Any = {"decimal": decimal, "dates": dates, "encoding": encoding}
    declared = Declared(sensitive, keep=keep, pictures_in=pictures_in, **spelling)
    options = predicting.Options(probabilities, explain, allow_drift)
    with folders.staged_file(out) as part:
        probs, summary, columns = predicting.write(part, loaded, Path(data), declared, options)
        # An earlier run may have kept any of the table's columns. Any other is the user's own work.
        keepable = assignments.kept_names(columns)
        outputs.check_file(out, overwrite, lambda path: outputs.are_assignments(path, keepable))
    if show:
        show(summary)
    return probs


def name(
    result: PathLike, names: Sequence[str] | Mapping[int, str], *, config: Config | None = None
) -> tuple[str, ...]:
    """Gives clusters names, which reach the report, the assignments, `predict` and the SQL.

    Args:
        result: The folder that `fairjax cluster` or `publish` wrote.
        names: Each a cluster's number and its name. With nothing after the =, it loses its name.
        config: If the model has its own encoder or method: the config that carries it.

    Returns:
        The name of every cluster, or nothing if none has one.

    Example:
        fairjax name result 0=Loyal "1=At risk"
    """
    from fairjax import fair
    from fairjax.commands import naming
    from fairjax.fair.config import checked, parts_of

    new_names = naming.parsed(names)
    earlier = fair.load(result, **parts_of(checked(config or {})).for_prediction())
    model = earlier.named(new_names)
    naming.write(Path(result), earlier, model)
    if outputs.is_private(Path(result)):
        note("The names are published with the release, so choose them from its figures alone.")
    return model.names


def export(
    model: PathLike,
    *,
    sql: PathLike,
    table: str = "people",
    column: str = "cluster",
    overwrite: bool = False,
) -> str:
    """Writes a scorecard or k-means model as one SELECT, for SQLite, DuckDB or PostgreSQL.

    Args:
        model: The folder that `fairjax cluster` or `publish` wrote.
        sql: The file to write.
        table: The name of the table in the database; people by default.
        column: The name of the new column, which the table must not have; cluster by default.
        overwrite: Replace an earlier query.

    Returns:
        The query.

    Example:
        fairjax export result --sql segments.sql --table customers
    """
    from fairjax import fair

    outputs.check_file(Path(sql), overwrite, outputs.is_query)
    loaded = fair.load(model)
    query = fair.to_sql(loaded, table, column)
    if not loaded.info.is_safe:
        note("The model may hold figures of under 10 people. Its SQL is as sensitive as the data.")
    with folders.staged_file(Path(sql)) as part:
        part.write_text(query, encoding="utf-8", newline="")
    return query


def audit(
    table: PathLike,
    *,
    cluster: str = "cluster",
    confidence: str | None = None,
    selected: Names = None,
    min_ratio: float = 0.8,
    separately: bool = False,
    out: PathLike | None = None,
    overwrite: bool = False,
    **columns: Any,
) -> dict[str, Any]:
    """Scores any clustering, and tells whether its gaps are real.

    Args:
        table: CSV, xlsx, Parquet, SPSS or Stata; such as a review.csv that has been labelled.
        cluster: The column of each row's cluster; cluster by default.
        confidence: The column of the probability of each row's cluster.
        selected: Apply the rule to these favorable clusters only.
        min_ratio: The least ratio of two groups' rates of getting into a cluster; 0.8 by default.
        separately: Judge each sensitive column on its own, not their combinations.
        out: Where to write the report.
        overwrite: Replace an earlier result there.
        **columns: As for `cluster`. Only `features` that are named give costs and profiles.

    Returns:
        The content of metrics.json.

    Example:
        fairjax audit segments.csv --cluster segment --sensitive sex,age_band --out audit
    """
    from fairjax.commands import auditing
    from fairjax.metrics.findings import check_ratio

    check_ratio(min_ratio)
    writing = outputs.writing(out, outputs.AUDIT, overwrite) if out else contextlib.nullcontext()
    with writing as folder:
        how = Declared(**columns), cluster, confidence, min_ratio, selected, separately
        return auditing.write(Path(table), folder, *how)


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
        delta: Under weight or person, use Gaussian noise, as at 1e-6.
        person: For a tree of items, the column of who had the item.
        item: For a tree of items, the column of the items.
        budget: Spend from this file of `fairjax budget`.
        k: Also cut the tree into this many clusters.
        color_by: A public column of --nodes, for tree.html.
        seed: Makes the noise repeatable, and so NOT private.
        method: denoised (default), shift, input-perturbation or topology.
        cut: spectral (default); or arv or agglomerative, for up to 4,096 nodes.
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
    from fairjax.privacy.budget import after_charge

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
    if protect == "event":
        terms = terms._replace(meeting_gap=layout.get("gap"))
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

    writing = outputs.writing(out, outputs.TREE, overwrite, is_private)
    with contextlib.ExitStack() as paid, writing as stage:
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
                paid.enter_context(after_charge(budget, terms))
            else:
                release = hierarchy.simulate_release(noise_key, data, terms.epsilon, **unit)
            result = hierarchy.build(search_key, release, method, cut=cut)
        trees.write_tree(result, k, stage, release, colors)
    return result


def publish(
    table: PathLike,
    *,
    k: int,
    epsilon: float,
    delta: float,
    out: PathLike,
    schema: PathLike | None = None,
    text: str | None = None,
    vector: str | None = None,
    text_encoder: str | None = None,
    vocabulary: PathLike | None = None,
    sensitive: Names = None,
    min_ratio: float = 0.8,
    budget: PathLike | None = None,
    person: str | None = None,
    one_row_each: bool = False,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> Publication | Topics:
    """Releases a table's segments privately and balanced across groups, or its texts' topics.

    Args:
        table: In any format of `cluster`.
        k: The number of segments or topics.
        epsilon: The privacy loss; small is safer.
        delta: Far below 1 / the number of rows, such as 1e-6.
        out: Where to write. All of it may be published.
        schema: For segments: public, with each number's bounds and each category's values.
        text: For topics: the column of texts. It needs no schema.
        vector: For topics: the column of vectors, each made from its own row alone.
        text_encoder: A sentence encoder's name on Hugging Face, or its folder.
        vocabulary: A public list of words or phrases, one on each line, to name the topics by.
        sensitive: The column of groups to balance. Several mean their combinations.
        min_ratio: For the verdict; 0.8 by default.
        budget: Spend from this file of `fairjax budget`.
        person: The column that tells people apart. Only each one's first row is used.
        one_row_each: Go on without --person, though a column that looks like an id repeats.
        decimal: The decimal mark of numbers such as 1,500, if not the schema's: point or comma.
        dates: The order of dates such as 01/02/2024, if not the schema's: day-first or month-first.
        encoding: Of a text file, if it is not UTF-8.
        overwrite: Replace an earlier result.

    Example:
        fairjax publish people.csv --schema public.json --k 5 --epsilon 1 --delta 1e-6 --out release
    """
    from fairjax.commands import publishing

    declared = Declared(sensitive, schema=schema, decimal=decimal, dates=dates, encoding=encoding)
    request = publishing.Request(Path(table), k, epsilon, delta, budget, person, one_row_each)
    if text is None and vector is None:
        if text_encoder or vocabulary:
            raise InputError("--text-encoder and --vocabulary are for topics. Give --text too.")
        return publishing.segments(request, declared, min_ratio, Path(out), overwrite)
    column = {"text": text, "vector": vector, "text_encoder": text_encoder}
    return publishing.topics(request, declared, column, vocabulary, Path(out), overwrite)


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
    data: PathLike,
    result: PathLike,
    *,
    nodes: PathLike | None = None,
    person: str | None = None,
    item: str | None = None,
    text_encoder: str | None = None,
    show: Callable[[str], None] | None = None,
    **layout: Any,
) -> float:
    """Tells how far a tree or published segments are from the same without privacy. Not private.

    Args:
        data: The file that the release was made from.
        result: The folder that `fairjax tree` or `publish` wrote.
        nodes: A table whose first column lists the public nodes; by default the tree's.
        person: The column that tells people apart, if the release had one.
        item: For a tree of items, the column of the items.
        text_encoder: Another place of the topics' sentence encoder.
        **layout: As for `io.read_graph`.

    Returns:
        A tree's Dasgupta cost on the true weights, or the mean squared distance of the true rows
        from their segments' means. `show` gets a comparison in words, which takes another fit.

    Example:
        fairjax cost contacts.csv result
    """
    from fairjax.commands import costs

    if (Path(result) / "model").is_dir():
        return costs.of_segments(Path(data), result, person, text_encoder, layout, show)
    return costs.of_tree(data, result, nodes, person, item, layout, show)
