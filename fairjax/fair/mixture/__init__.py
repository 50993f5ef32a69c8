"""The mixture that a table's clusters start from: its model, its starts, and their choice."""
