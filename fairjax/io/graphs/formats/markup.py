"""Parses GraphML, GEXF and GML. No XML entity is expanded.

networkx's readers of the first two lose nested nodes and defaults, refuse mixed directions and the
types of GEXF 1.3, and don't tell what a file declares from what its edges happen to have.
"""

import dataclasses
import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.io.graphs import vocabulary
from fairjax.io.graphs.formats.attributes import Network
from fairjax.schema import columns

_NUMERIC_TYPES = (
    *("int", "integer", "long", "short", "byte", "biginteger"),
    *("float", "double", "bigdecimal"),
)
_GENERATED_ID = r"n\d+(::n\d+)*"  # As igraph and yEd number the nodes of GraphML.


@dataclasses.dataclass
class _Declarations:
    """What an XML file declares of its attributes.

    Attributes:
        names: Each attribute's name, by its id.
        edge_types: The type of each attribute that edges may have, by name.
        edge_defaults: The default of each such attribute that has one, by name.
    """

    names: dict[str | None, str] = dataclasses.field(default_factory=dict)
    edge_types: dict[str, str] = dataclasses.field(default_factory=dict)
    edge_defaults: dict[str, str] = dataclasses.field(default_factory=dict)

    def declare_for_edges(self, name: str, type_name: str, default: str | None) -> None:
        """Records an attribute that edges may have."""
        self.edge_types[name] = type_name
        if default is not None:
            self.edge_defaults[name] = default

    def weight_candidates(self) -> list[str]:
        """The attribute called "weight", or else the numeric ones that are no times or ids."""
        numeric = [
            name
            for name, type_name in self.edge_types.items()
            if type_name.lower() in _NUMERIC_TYPES and vocabulary.could_be_weight(name)
        ]
        return columns.matches("weight", self.edge_types) or sorted(numeric)

    def by_name(self, values: Iterable[tuple[str, str]]) -> dict[str, str | None]:
        """Keys (id, text) pairs by their attributes' names. One that is given twice gets None."""
        attributes: dict[str, str | None] = {}
        for attribute_id, text in values:
            name = self.names.get(attribute_id, attribute_id)
            attributes[name] = None if name in attributes else text
        return attributes


def parse_graphml(content: str, path: Path) -> Network:
    """Parses GraphML. Nested graphs are laid flat.

    Args:
        content: The file's text.
        path: The file, for messages.

    Returns:
        The network. Nodes go by their ids, unless the ids are n0, n1 and so on.

    Raises:
        InputError: If the file is invalid, or has entities, hyperedges or several graphs.
    """
    root = _parse_xml(content, path, "graphml")
    for tag, remedy in (("hyperedge", "Make each a node"), ("locator", "Put the graph in it")):
        if root.find(f".//{tag}") is not None:
            raise InputError(f"{path} has a {tag}, which fairjax does not read. {remedy}.")

    declarations = _Declarations()
    for key in root.iter("key"):
        name = key.get("attr.name") or key.get("id", "")
        declarations.names[key.get("id")] = name
        is_drawing = "yfiles.type" in key.attrib
        if key.get("for", "all") in ("edge", "all") and not is_drawing:
            type_name = key.get("attr.type", "string")
            declarations.declare_for_edges(name, type_name, key.findtext("default"))

    def attributes_of(element: Element) -> dict[str, str | None]:
        values = ((data.get("key", ""), data.text or "") for data in element.findall("data"))
        return declarations.by_name(values)

    network = Network(declarations.weight_candidates(), declarations.edge_defaults)
    for node in root.iter("node"):
        attributes = attributes_of(node)
        drawn_label = node.findtext("data//NodeLabel")
        label = attributes.get("label") or attributes.get("name") or drawn_label
        network.nodes[_required(node, "id", path)] = label and label.strip()
    for edge in root.iter("edge"):
        network.add_edge(*_ends_of(edge, path), attributes_of(edge))

    if not all(re.fullmatch(_GENERATED_ID, node_id) for node_id in network.nodes):
        network.spare_labels = network.nodes
        network.nodes = dict.fromkeys(network.nodes)
    if len(root.findall(".//graph")) > 1:
        note(f"{path} has graphs within nodes. Their nodes and edges count as all others do.")
    return network


def parse_gexf(content: str, path: Path) -> Network:
    """Parses GEXF. The times of a dynamic graph are left out.

    Args:
        content: The file's text.
        path: The file, for messages.

    Returns:
        The network. An edge that has no weight written weighs 1, as the format says.

    Raises:
        InputError: If the file is invalid, or has entities or several graphs.
    """
    root = _parse_xml(content, path, "gexf")
    declarations = _Declarations()
    for attribute in root.iterfind("graph/attributes[@class='edge']/attribute"):
        name = attribute.get("title") or attribute.get("id", "")
        if "weight" in (columns.plain(name), attribute.get("id")):
            name = "weight"
        declarations.names[attribute.get("id")] = name
        type_name = attribute.get("type", "string")
        declarations.declare_for_edges(name, type_name, attribute.findtext("default"))

    # Any attribute may go unwritten, as the weight may. Only a default says that all edges have it.
    candidates = declarations.weight_candidates()
    if len(candidates) != 1 or candidates[0] not in declarations.edge_defaults:
        candidates = ["weight"]
    network = Network(candidates, defaults={"weight": "1"} | declarations.edge_defaults)
    for node in root.iter("node"):
        network.nodes[_required(node, "id", path)] = node.get("label")
    for edge in root.iter("edge"):
        attributes = declarations.by_name(
            (value.get("for") or value.get("id", ""), value.get("value", ""))
            for value in edge.iter("attvalue")
        )
        if "weight" in edge.attrib:
            attributes.setdefault("weight", edge.get("weight"))
        network.add_edge(*_ends_of(edge, path), attributes)

    if root.find("graph[@mode='dynamic']") is not None:
        note(f"{path} is dynamic. Its times were left out, and each edge counts once.")
    return network


def parse_gml(content: str, path: Path) -> Network:
    """Parses GML, with networkx.

    Args:
        content: The file's text.
        path: The file, for messages.

    Returns:
        The network. The weight is an edge's `weight`, or in older files its `value`.

    Raises:
        InputError: If the file is invalid.
    """
    import networkx as nx  # Slow to load.

    limits.check("nodes", content.count(" node"), path)
    limits.check("edges", content.count(" edge"), path)
    ascii_content = _prepare_gml(content)
    try:
        graph = nx.parse_gml(ascii_content, label=None)
    except Exception as error:  # networkx lets whatever a damaged file causes through.
        raise _invalid_error(path, "GML", error) from None

    network = Network(["weight"], standard_weight_names=("weight", "value"))
    # Labels replace names only if they tell all nodes apart.
    for key in ("name", "label"):
        labels = {
            str(node_id): attributes.get(key) and str(attributes[key])
            for node_id, attributes in graph.nodes(data=True)
        }
        are_distinct = len(set(labels.values()) - {None, ""}) == len(labels)
        if not network.nodes or are_distinct:
            network.nodes = labels
        network.spare_labels |= {node_id: label for node_id, label in labels.items() if label}
    for source, target, attributes in graph.edges(data=True):
        texts = {
            name: None if isinstance(value, list) else str(value)
            for name, value in attributes.items()
        }
        network.add_edge(str(source), str(target), texts)

    # GML declares nothing and has no default, so the weight's name must be on every edge or none.
    written = network.attribute_names()
    weight_names = columns.matches("weight", written) or columns.matches("value", written)
    if weight_names:
        network.weight_candidates = sorted(weight_names)
    else:
        network.defaults = {"weight": "1"}
    return network


def _prepare_gml(content: str) -> str:
    """Rewrites GML as networkx takes it: ASCII, with every value as text, and as a multigraph."""

    def quote_value(token: re.Match[str]) -> str:
        if token["value"]:
            return f'{token["key"]} "{token["value"]}"'
        is_comment = token[0].startswith("#")
        return "" if is_comment else token[0].replace("\n", " ")

    def declare_multigraph(token: re.Match[str]) -> str:
        is_string = token[0].startswith('"')
        return token[0] if is_string else f'{token[0]} multigraph "1" '

    # Whole strings are matched first, so that their words are not taken for keys or comments.
    string = r'"[^"]*"'
    bare_value = r'(?P<key>[A-Za-z_]\w*)\s+(?P<value>[^\s"\[\]]+)'
    # networkx takes only some ways of writing numbers, so the numbers are parsed later.
    content = re.sub(f"{string}|#.*|{bare_value}", quote_value, content)
    # Old files repeat arcs without saying that they are multigraphs.
    content = re.sub(r'\bmultigraph "\d"', "", content)
    content = re.sub(rf"{string}|\bgraph\s*\[", declare_multigraph, content)
    return content.encode("ascii", "xmlcharrefreplace").decode()


def _parse_xml(content: str, path: Path, file_format: str) -> Element:
    """The root of a document that holds one graph, with no namespace on any tag."""
    limits.check("nodes", content.count("<node "), path)
    limits.check("edges", content.count("<edge "), path)
    try:
        root = ElementTree.fromstring(content.lstrip())
    except DefusedXmlException:
        raise InputError(
            f"{path} defines XML entities, which are unsafe to expand. Remove its DOCTYPE."
        ) from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise _invalid_error(path, file_format, error) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    graph_count = len(root.findall("graph"))
    if graph_count != 1:
        raise InputError(f"{path} holds {graph_count} graphs. Export one to a file of its own.")
    return root


def _ends_of(edge: Element, path: Path) -> tuple[str, str]:
    return _required(edge, "source", path), _required(edge, "target", path)


def _required(element: Element, name: str, path: Path) -> str:
    """The value of an XML attribute that the element must have."""
    value = element.get(name)
    if value is None:
        raise InputError(f"In {path}, one {element.tag} has no {name}. Export it again.")
    return value


def _invalid_error(path: Path, file_format: str, error: Exception) -> InputError:
    cause = " ".join(str(error).split()).rstrip(".")[:200]
    return InputError(
        f"{path} is cut off, or is not valid {file_format}: {cause}. Export it again."
    )
