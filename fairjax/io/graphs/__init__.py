"""Graph files, read so that no row can change how another is read.

A table's layout comes from the flags and the header's names. Each row is then parsed alone, or the
file is refused. The list of nodes is a filter afterwards. What the values suggest can only refuse a
file, and word the refusal.
"""
