"""GraphML, GEXF and GML. No XML entity is expanded.

networkx's readers of the first two lose nested nodes and defaults, refuse mixed directions and the
types of GEXF 1.3, and don't tell what a file declares from what its edges happen to have.
"""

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

_NUMERIC = (
    *("int", "integer", "long", "short", "byte", "biginteger"),
    *("float", "double", "bigdecimal"),
)


def graphml(content: str, path: Path) -> Network:
    """Nodes go by their ids, unless those are n0, n1 and so on. Nested graphs are laid flat."""
    root = _document(content, path, "graphml")
    for part, remedy in (("hyperedge", "Make each a node"), ("locator", "Put the graph in it")):
        if root.find(f".//{part}") is not None:
            raise InputError(f"{path} has a {part}, which fairjax does not read. {remedy}.")
    titles, declared, defaults = {}, {}, {}
    for key in root.iter("key"):
        titles[key.get("id")] = title = key.get("attr.name") or key.get("id", "")
        if key.get("for", "all") in ("edge", "all") and "yfiles.type" not in key.attrib:
            declared[title] = key.get("attr.type", "string")
            if (default := key.findtext("default")) is not None:
                defaults[title] = default

    def values(element: Element) -> dict[str, str | None]:
        pairs = ((data.get("key", ""), data.text or "") for data in element.findall("data"))
        return _once_each((titles.get(key, key), text) for key, text in pairs)

    network = Network(_candidates(declared), defaults)
    for node in root.iter("node"):
        own = values(node)
        label = own.get("label") or own.get("name") or node.findtext("data//NodeLabel")
        network.nodes[_required(node, "id", path)] = label and label.strip()
    for edge in root.iter("edge"):
        network.add(_required(edge, "source", path), _required(edge, "target", path), values(edge))
    if not all(re.fullmatch(r"n\d+(::n\d+)*", node) for node in network.nodes):
        network.labels, network.nodes = network.nodes, dict.fromkeys(network.nodes)
    if len(root.findall(".//graph")) > 1:
        note(f"{path} has graphs within nodes. Their nodes and edges count as all others do.")
    return network


def gexf(content: str, path: Path) -> Network:
    """An edge that has no weight written weighs 1, as the format says."""
    root = _document(content, path, "gexf")
    titles, declared, defaults = {}, {}, {}
    for attribute in root.iterfind("graph/attributes[@class='edge']/attribute"):
        title = attribute.get("title") or attribute.get("id", "")
        is_weight = "weight" in (columns.plain(title), attribute.get("id"))
        titles[attribute.get("id")] = title = "weight" if is_weight else title
        declared[title] = attribute.get("type", "string")
        if (default := attribute.findtext("default")) is not None:
            defaults[title] = default
    # Any attribute may go unwritten, as the weight may. Only a default says that all edges have it.
    found = _candidates(declared)
    network = Network(found if len(found) == 1 and found[0] in defaults else ["weight"])
    network.defaults = {"weight": "1"} | defaults
    for node in root.iter("node"):
        network.nodes[_required(node, "id", path)] = node.get("label")
    for edge in root.iter("edge"):
        written = edge.iter("attvalue")
        pairs = ((v.get("for") or v.get("id", ""), v.get("value", "")) for v in written)
        values = _once_each((titles.get(key, key), text) for key, text in pairs)
        own = {"weight": edge.get("weight")} if "weight" in edge.attrib else {}
        network.add(_required(edge, "source", path), _required(edge, "target", path), own | values)
    if root.find("graph[@mode='dynamic']") is not None:
        note(f"{path} is dynamic. Its times were left out, and each edge counts once.")
    return network


def gml(content: str, path: Path) -> Network:
    """The weight is an edge's `weight`, or in older files its `value`."""
    import networkx as nx  # Slow to load.

    def as_text(match: re.Match[str]) -> str:
        if match[2]:
            return f'{match[1]} "{match[2]}"'
        return "" if match[0][0] == "#" else match[0].replace("\n", " ")

    for what in ("node", "edge"):
        limits.check(f"{what}s", content.count(f" {what}"), path)
    # networkx takes only ASCII and some ways of writing numbers, so it gets every value as text.
    content = re.sub(r'"[^"]*"|#.*|([A-Za-z_]\w*)\s+([^\s"\[\]]+)', as_text, content)
    content = re.sub(r'\bmultigraph "\d"', "", content)  # Old files repeat arcs without saying so.
    content = re.sub(
        r'"[^"]*"|\bgraph\s*\[', lambda m: m[0] + ' multigraph "1" ' * (m[0][0] == "g"), content
    )
    try:
        graph = nx.parse_gml(content.encode("ascii", "xmlcharrefreplace").decode(), label=None)
    except Exception as error:  # networkx lets whatever a damaged file causes through.
        raise _invalid(path, "GML", error) from None
    network = Network(["weight"], own_names=("weight", "value"))
    for key in ("name", "label"):
        labels = {str(node): own.get(key) and str(own[key]) for node, own in graph.nodes(data=True)}
        if not network.nodes or len({*labels.values()} - {None, ""}) == len(labels):
            network.nodes = labels
        network.labels |= {node: label for node, label in labels.items() if label}
    for source, target, own in graph.edges(data=True):
        values = {name: None if isinstance(v, list) else str(v) for name, v in own.items()}
        network.add(str(source), str(target), values)
    # GML declares nothing and has no default, so the weight's name must be on every edge or none.
    names = {name for *_, values in network.edges for name in values}
    found = columns.matches("weight", names) or columns.matches("value", names)
    network.candidates = sorted(found) or ["weight"]
    network.defaults = {} if found else {"weight": "1"}
    return network


def _document(content: str, path: Path, kind: str) -> Element:
    """The root, with no namespace on any tag."""
    for what in ("node", "edge"):
        limits.check(f"{what}s", content.count(f"<{what} "), path)
    try:
        root = ElementTree.fromstring(content.lstrip())
    except DefusedXmlException:
        raise InputError(
            f"{path} defines XML entities, which are unsafe to expand. Remove its DOCTYPE."
        ) from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise _invalid(path, kind, error) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if (count := len(root.findall("graph"))) != 1:
        raise InputError(f"{path} holds {count} graphs. Export one to a file of its own.")
    return root


def _candidates(declared: dict[str, str]) -> list[str]:
    numeric = [name for name, kind in declared.items() if kind.lower() in _NUMERIC]
    return columns.matches("weight", declared) or sorted(filter(vocabulary.could_weigh, numeric))


def _once_each(pairs: Iterable[tuple[str, str]]) -> dict[str, str | None]:
    values: dict[str, str | None] = {}
    for name, text in pairs:
        values[name] = None if name in values else text
    return values


def _required(element: Element, name: str, path: Path) -> str:
    if (value := element.get(name)) is None:
        raise InputError(f"In {path}, one {element.tag} has no {name}. Export it again.")
    return value


def _invalid(path: Path, kind: str, error: Exception) -> InputError:
    cause = " ".join(str(error).split()).rstrip(".")[:200]
    return InputError(f"{path} is cut off, or is not valid {kind}: {cause}. Export it again.")
