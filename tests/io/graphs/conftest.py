import pytest

from fairjax.io import read_graph


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """A function that reads a graph from a file's text or bytes."""
    path = tmp_path_factory.mktemp("graphs") / "graph.txt"

    def read(content, **flags):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_graph(path, **flags)

    return read


@pytest.fixture(scope="session")
def edges():
    """A function that gives a graph's weights by the names of their two ends."""

    def edges(graph):
        nodes = graph.topology.nodes
        ends = graph.topology.sources, graph.topology.targets
        return {(nodes[u], nodes[v]): w for u, v, w in zip(*ends, graph.weights, strict=True)}

    return edges
