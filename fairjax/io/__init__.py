"""Reads users' files. docs/inputs.md lists the formats.

A table goes from bytes (`text`, `formats`) to rows of cells (`delimited`, `workbooks`, `rows`), and
then to named columns in one of two ways:

- `layout` and `headers` guess where the table lies, by looking at its values.
- `known_layout` is for private data. It guesses nothing, so no row can change how another is read.

Formats that name their columns (`parquet`, `statistics`, `json_records`) need neither. `tables` is
the entry point for all of these, `graphs` reads graphs, and `image_files` reads pictures.
"""

import lazy_loader

_EXPORTS = {
    "tables": ["read_nodes", "read_table"],
    "graphs.files": ["read_baskets", "read_graph"],
    "image_files": ["read_pictures"],
}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_EXPORTS)
