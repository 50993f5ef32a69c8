"""Reads users' files. docs/inputs.md lists the formats."""

import lazy_loader

_PLACES = {"tables": ["read_nodes", "read_table"], "graphs.files": ["read_baskets", "read_graph"]}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_PLACES)
