"""`fairjax tree` and `fairjax cost`."""

from pathlib import Path
from typing import Any

import jax
import pandas as pd

from fairjax import columns, hierarchy, io, report
from fairjax._runtime import hosts, outputs
from fairjax._runtime.storage import PathLike
from fairjax.errors import InputError, note
from fairjax.hierarchy.api import check_cut
from fairjax.hierarchy.privacy import units
from fairjax.hierarchy.tree import check_k
from fairjax.hierarchy.weights.working import check_method
from fairjax.io import text
from fairjax.io.graphs import vocabulary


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
    method: str | None = None,
    cut: str = "spectral",
    sensitivity: float | None = None,
    min_weight: float | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **layout: Any,
) -> hierarchy.Tree:
    """Releases a graph file under a unit of privacy, and writes a tree built from the release.

    `epsilon` needs `protect`. With `seed` or `no_privacy` the tree is not private. `layout` is as
    for `io.read_graph`.
    """
    if no_privacy == (epsilon is not None):
        raise InputError("Give exactly one of epsilon and no_privacy.")
    if no_privacy and (method, sensitivity, min_weight, delta) != (None,) * 4:
        raise InputError(
            "--method, --sensitivity, --min-weight and --delta concern the noise, and --no-privacy "
            "adds none. Leave them out, or give --epsilon."
        )
    is_private, method = not no_privacy and seed is None, method or "denoised"
    terms = units.checked_terms(
        protect or ("weight" if no_privacy else None),
        1.0 if epsilon is None else epsilon,
        1.0 if sensitivity is None else sensitivity,
        delta,
    )
    protect = terms.unit
    if is_private:
        units.check_private(terms)
    check_method(method, protect)
    _check_unit(protect, no_privacy, nodes, person, item, min_weight)
    if budget is not None:
        if not is_private:
            raise InputError(
                "A tree made with --seed or --no-privacy protects nothing, so no budget could "
                "cover it. Leave out that flag, or --budget."
            )
        hierarchy.Budget(budget).check(terms)
    listed = None if nodes is None else io.read_nodes(nodes)
    if listed is not None and not no_privacy:
        _check_public(listed, Path(str(nodes)), Path(graph), person, item)
        units.UNITS[protect].check_size(len(listed), terms.epsilon)
    colors = _colors(listed, color_by, nodes)

    with outputs.writing(out, outputs.TREE, overwrite, is_private) as stage:
        data = _read(graph, listed, person, item, layout, not no_privacy, protect)
        if isinstance(data, hierarchy.Graph):
            data = hierarchy.as_graph(data, min_weight=min_weight)
        n = len(data.nodes)
        check_cut(cut, n)
        if k is not None:
            check_k(k, n)

        if progress:
            hosts.announce(jax.devices()[:1])
        noise_key, search_key = jax.random.split(jax.random.key(seed or 0))
        release = None
        promise: dict[str, Any] = terms._asdict()
        promise["protect"] = promise.pop("unit")
        if no_privacy:
            result = hierarchy.build_without_privacy(search_key, data, cut=cut)
        else:
            release = (
                hierarchy.release(data, **promise, budget=budget)
                if seed is None
                else hierarchy.simulate_release(noise_key, data, **promise)
            )
            result = hierarchy.build(search_key, release, method, cut=cut)
        write_tree(result, k, stage, release, colors)
    return result


def write_tree(
    result: hierarchy.Tree,
    k: int | None,
    folder: Path,
    release: hierarchy.Release | None = None,
    colors: pd.Series | None = None,
) -> None:
    """Fills a folder with the results of `tree`."""
    from fairjax.report.figures import dendrograms  # `cost` has no use for matplotlib.

    hierarchy.save(result, folder, k)
    clusters = None if k is None else hierarchy.flat_clusters(result, k)
    is_ranking = release is not None and release.degrees is not None
    dendrograms.save(result, folder / "dendrogram.png", clusters, is_ranking)
    page = report.tree_html(result, k, release=release, colors=colors)
    (folder / "tree.html").write_text(page, encoding="utf-8", newline="")


def cost(
    graph: PathLike,
    tree: PathLike,
    *,
    nodes: PathLike | None = None,
    person: str | None = None,
    item: str | None = None,
    **layout: Any,
) -> float:
    """A saved tree's Dasgupta cost. It comes from the file's true weights, so it is not private."""
    saved = hierarchy.load(tree)
    unit = saved.privacy["unit"] or "weight"
    _check_columns(unit == "person", person, item)
    listed = saved.nodes if unit != "weight" or person else None
    listed = listed if nodes is None else io.read_nodes(nodes)
    data = _read(graph, listed, person, item, layout, False, unit)
    return hierarchy.dasgupta_cost(saved, data)


def _check_unit(
    unit: str, no_privacy: bool, nodes: Any, person: Any, item: Any, min_weight: float | None
) -> None:
    if person or item:
        if unit != "person" and not (no_privacy and unit == "weight"):
            raise InputError("--person and --item are for --protect person. Give that too.")
        unit = "person"
    if unit != "weight" and nodes is None:
        raise units.missing_nodes(unit)
    _check_columns(unit == "person", person, item)
    if unit != "weight" and min_weight is not None:
        raise InputError(f"Under --protect {unit}, any pair may weigh 0. Leave out --min-weight.")


def _check_public(listed: pd.DataFrame, nodes: Path, data: Path, person: Any, item: Any) -> None:
    """Refuses the private rows as a list of nodes: the file itself, a copy, or another export."""
    titles = [*listed.columns]
    has_ties = 0 in (vocabulary.named_ends(titles, vocabulary.PLAIN_ENDS) or ())
    has_people = person and all(columns.matches(name, titles) for name in (person, item))
    is_copy = data.is_file() and text.read_bytes(nodes) == text.read_bytes(data)
    if is_copy or has_ties or (has_people and not person.isdecimal()):
        raise InputError(
            f"{nodes} holds the private rows, so each name on the tree would give away that it has "
            "one. Give --nodes a list from a public source, such as a roster or a catalogue."
        )


def _check_columns(are_needed: bool, person: str | None, item: str | None) -> None:
    if (are_needed or person or item) and not (person and item):
        raise InputError(
            "A tree of items needs --person COL and --item COL: the column that tells people "
            "apart, and the one that holds their items."
        )


def _read(
    path: PathLike,
    listed: Any,
    person: str | None,
    item: str | None,
    layout: dict[str, Any],
    private: bool,
    unit: str,
) -> hierarchy.Graph | hierarchy.Baskets:
    if person and item:
        shared = {
            name: layout.pop(name)
            for name in ("header", "separator", "skip", "encoding")
            if name in layout
        }
        if given := [name for name, value in layout.items() if value not in (None, False)]:
            raise InputError(
                f"--{given[0]} is for graphs, and not for people's items. Leave it out."
            )
        return io.read_baskets(path, listed, person=person, item=item, **shared)
    return io.read_graph(path, **layout, nodes=listed, protect=unit, private=private)


def _colors(listed: pd.DataFrame | None, name: str | None, path: Any) -> pd.Series | None:
    if name is None:
        return None
    if listed is None:
        raise InputError(
            "--color-by names a column of --nodes, which must be public. Give --nodes."
        )
    column = columns.find(name, listed.columns, path)
    note(f"The column {column!r} of {path} goes into tree.html as it is, so it must be public.")
    return listed[column].set_axis(listed.iloc[:, 0])
