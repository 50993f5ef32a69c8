"""Runs an exported query on a frame, in each of the databases that it is written for."""

import os
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pyarrow as pa
import pytest

ENGINES = pytest.mark.parametrize("engine", ["sqlite", "duckdb", "postgres"])
ERRORS = sqlite3.Error, duckdb.Error, psycopg.Error

_TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN"}


def connect(engine):
    if engine != "postgres":
        return {"sqlite": sqlite3, "duckdb": duckdb}[engine].connect(":memory:")
    if "FAIRJAX_POSTGRES" not in os.environ:
        pytest.skip("needs a server, whose address is in $FAIRJAX_POSTGRES")
    return psycopg.connect(os.environ["FAIRJAX_POSTGRES"])


def by_sql(engine, frame, query, types=None, column="cluster"):
    """Each row's cluster, or NaN. The table is "my people", with any SQL types given by name."""
    frame = frame.assign(place=range(len(frame)))
    types = {name: _TYPES.get(own.dtype.kind, "TEXT") for name, own in frame.items()} | (
        types or {}
    )
    columns = ", ".join('"' + name.replace('"', '""') + f'" {types[name]}' for name in frame)
    cells = frame.astype(object).where(frame.notna(), None)
    database = connect(engine)
    try:
        cursor = database.cursor()
        cursor.execute(f'CREATE TEMP TABLE "my people" ({columns})')
        if engine == "duckdb":
            cursor.register("given", pa.table({name: own.tolist() for name, own in cells.items()}))
            cursor.execute('INSERT INTO "my people" SELECT * FROM given')
        else:
            marks = ", ".join(["%s" if engine == "postgres" else "?"] * frame.shape[1])
            rows = [
                [*map(_for_sqlite, row)] if engine == "sqlite" else row
                for row in cells.values.tolist()
            ]
            cursor.executemany(f'INSERT INTO "my people" VALUES ({marks})', rows)
        cursor.execute(query)
        result = pd.DataFrame(cursor.fetchall(), columns=[own[0] for own in cursor.description])
    finally:
        database.close()
    assert [*result] == [*frame, column]
    return result.sort_values("place")[column].to_numpy(float, na_value=np.nan)


def _for_sqlite(cell):
    """It has no type for a decimal or a date."""
    return cell if cell is None or isinstance(cell, int | float | str) else str(cell)
