"""Private topics of texts or of vectors.

api.py       the entry points, and what a release holds
reading.py   from a table to one unit vector for each row or person
queries.py   every question that is put to those rows
search.py    the mechanism, which sees only the queries' noisy answers
names.py     public words near each topic
files.py     the folder and the page
"""
