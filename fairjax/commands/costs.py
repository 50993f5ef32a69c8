"""The work of `fairjax cost`: a release beside the same without privacy. None of it is private."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from fairjax import hierarchy, io
from fairjax._runtime.storage import PathLike
from fairjax.commands import trees
from fairjax.errors import InputError, silenced
from fairjax.schema.declared import Declared

Show = Callable[[str], None] | None

_NOT_PRIVATE = (
    "These figures come from the true data, so they are not private. Don't publish them, and don't "
    "choose between releases by them."
)


def of_tree(
    data: PathLike,
    result: PathLike,
    nodes: PathLike | None,
    person: str | None,
    item: str | None,
    layout: dict[str, Any],
    show: Show,
) -> float:
    """Returns a tree's Dasgupta cost, and shows where it lies between no privacy and no data."""
    saved = hierarchy.load(result)
    unit = saved.privacy["unit"] or "weight"
    trees.check_columns(unit == "person", person, item)
    if "meeting_gap" in saved.privacy and layout.get("gap") is None:
        if layout.get("time") is None:
            raise InputError(
                "This tree is of meetings. Name the log's column of times with --time."
            )
        layout = layout | {"gap": saved.privacy["meeting_gap"]}
    listed = saved.nodes if unit != "weight" or person else None
    listed = listed if nodes is None else io.read_nodes(nodes)
    graph = trees.read(data, listed, person, item, layout, False, unit)
    if isinstance(graph, hierarchy.Graph) and {*graph.nodes} < {*saved.nodes}:
        graph = hierarchy.as_graph(graph, nodes=saved.nodes)  # The others were listed, with no tie.
    cost = hierarchy.dasgupta_cost(saved, graph)
    if show:
        plain_tree = hierarchy.build_without_privacy(jax.random.key(0), graph)
        plain = hierarchy.dasgupta_cost(plain_tree, graph)
        show(f"{_tree_in_words(cost, plain, hierarchy.cost_by_chance(graph))} {_NOT_PRIVATE}")
    return cost


def _tree_in_words(cost: float, plain: float, by_chance: float) -> str:
    if not 0 < plain < by_chance * (1 - 1e-9):
        return "On these weights, no tree is better than another."
    kept = min(max((by_chance - cost) / (by_chance - plain), 0), 0.99 if cost > plain else 1)
    return (
        f"This tree costs {cost / plain:.2f} times as much as one built without privacy, and a "
        f"random tree {by_chance / plain:.2f} times. So it keeps {kept:.0%} of what the true "
        "weights could tell."
    )


def of_segments(
    data: Path,
    result: PathLike,
    person: str | None,
    text_encoder: str | None,
    layout: dict[str, Any],
    show: Show,
) -> float:
    """Returns the k-means cost of published segments or topics, and shows their comparison."""
    from fairjax import fair
    from fairjax.io.tables import open_table
    from fairjax.segments import not_private

    model = fair.load(result, text_encoder=text_encoder)
    not_private.check_released(model, result)
    declared = Declared(decimal=layout.get("decimal"), encoding=layout.get("encoding"))
    with silenced():  # The release has had its notes.
        comparison = not_private.compare(model, open_table(data, declared), person)
    if show:
        show(f"{comparison.in_words()} {_NOT_PRIVATE}")
    return comparison.cost
