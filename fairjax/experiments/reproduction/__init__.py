"""Every table and figure of both papers, as cells that are computed once and kept."""
