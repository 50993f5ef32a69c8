"""Graph files, read so that no row can change how another is read.

A table's layout comes from the flags and the header's names. Each row is then parsed alone, or the
file is refused. The list of nodes is a filter afterwards. What the values suggest can only refuse a
file, and word the refusal.

`files` is the entry point. A table becomes a `sheets.Sheet` of text cells, which `edge_list` or
`matrices` turns into `arcs.Arcs`. The files in `formats` become arcs directly. `arcs.to_graph` then
filters the arcs and builds the graph. The checks that look at many values are mostly in `advice`.
"""
