"""Four public tables of people, from $FAIRJAX_RAW_DIR/tables, and the k-means cost on them."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

ADULT_NUMBERS = ["age", "final-weight", "education-num", "capital-gain", "hours-per-week"]

# What an analyst would otherwise run, given a table, a number of starts and k. It gives no audit.
KMEANS = """
import sys, pandas as pd
from sklearn.cluster import KMeans
table = pd.read_csv(sys.argv[1]).drop(columns="sex")
x = pd.get_dummies(table, dtype="float32").astype("float32")
numeric = table.select_dtypes("number").columns
x[numeric] = (x[numeric] - x[numeric].mean()) / x[numeric].std()
KMeans(int(sys.argv[3]), n_init=int(sys.argv[2]), random_state=0).fit(x)
"""

# Each file, its separator, and the columns that are an outcome or an identifier.
_FILES = {
    "Adult": ("adult.csv.gz", ",", ["income"]),
    "Credit": ("creditcard.csv.gz", ",", ["ID", "default payment next month"]),
    "Bank": ("bank.csv", ";", ["y"]),
    "COMPAS": ("compas.csv.gz", ",", []),
}


def read(name: str) -> pd.DataFrame:
    """Reads the columns of "Adult", "Credit", "Bank" or "COMPAS" that describe a person."""
    file, separator, unused = _FILES[name]
    path = Path(os.environ.get("FAIRJAX_RAW_DIR", ""), "tables", file)
    if not path.is_file():
        raise SystemExit(f"Put {file} in $FAIRJAX_RAW_DIR/tables; docs/results.md has its source.")
    return pd.read_csv(path, sep=separator, skipinitialspace=True).drop(columns=unused)


def write_copies(name: str, path: str, copies: int) -> int:
    """Writes a CSV file of many copies of a table, and returns its number of rows."""
    table = read(name)
    lines = table.to_csv(index=False).encode().partition(b"\n")
    with Path(path).open("wb") as file:
        file.writelines([*lines[:2], *[lines[2]] * copies])
    return copies * len(table)


def half(rows: int, seed: int) -> np.ndarray:
    """Draws a [rows] mask of the half to fit on."""
    return np.random.default_rng(seed).permutation(rows) < rows // 2


def encoded(x: pd.DataFrame) -> pd.DataFrame:
    """Encodes numbers as z-scores, and categories one-hot."""
    numbers = x.select_dtypes("number")
    return pd.get_dummies(x.assign(**(numbers - numbers.mean()) / numbers.std()), dtype=float)


def cost(points: pd.DataFrame, clusters: np.ndarray) -> float:
    """The sum of squared distances to the clusters' means."""
    return float(np.square(points - points.groupby(clusters).transform("mean")).sum(axis=None))
