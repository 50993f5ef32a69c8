"""What each column of a table is and how it is spelled, alike from a file and a DataFrame.

table.py, cells.py   a table's columns, as cells that each keep their own type
inference/           cells -> schema: the only code that looks at a whole column
values.py            cell, field -> value: one function, which is blind to other cells
reading.py           a table by a settled schema, or a refusal
"""
