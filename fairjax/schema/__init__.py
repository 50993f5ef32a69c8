"""What each column of a table is and how it is spelled, alike for a file and a DataFrame.

A table is read in four steps:

    table.py, cells.py   hold its columns as cells, each of which keeps its type
    inference/           cells -> schema; the only code that looks at a whole column
    values.py            cell, field -> value; blind to every other cell
    reading.py           reads a table by a settled schema, or refuses it

These terms are used throughout:

    field       the description of one column; a schema has a field for each column
    role        what a column is used for: feature, group, label, weight, kept or left out
    kind        what a column holds: number, date, duration, category, vector or options
    level       a known category, or a known option of a tick-all answer
    label       the text that a code stands for, such as "female" for 2
    scale       the ordered answers of a rating, each with its number and its label
    mark        a text that means "no value", such as NA or -99
    tick-all    an answer to a question that allows several options, such as "web; mail"
    settled     said of a field or a schema in which nothing is left to infer
"""
