"""How long tables take to read, beside the release that read each cell in several ways.

    python -m benchmarks.reading

Run it on an idle machine. It needs the clone's history.
"""

import functools
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from absl import app

from benchmarks import commands, timing
from benchmarks.timing import Comparison

RELEASE = "2978d10"
ROWS = 500_000
WIDE = 1000
NARROW = 5

# Each prints the seconds of one call, in a process whose imports are done.
_READ_TABLE = """
import sys, time, warnings, clevercsv, pyarrow.parquet
from fairjax.io import read_table
warnings.simplefilter("ignore")
start = time.perf_counter()
read_table(sys.argv[1])
print(time.perf_counter() - start)
"""
_READ_PRIVATELY = """
import pathlib, sys, time, warnings
from fairjax.segments import api, reading
warnings.simplefilter("ignore")
start, public = time.perf_counter(), reading.public_of(sys.argv[2])
rows = reading.open_rows(pathlib.Path(sys.argv[1]), public)
if hasattr(api, "private_values"):  # The release reads the cells within `rows_of`.
    rows = api.private_values(rows, public, None, False)
reading.rows_of(rows, public)
print(time.perf_counter() - start)
"""
_FIELDS = [
    {"name": "sex", "type": "string", "constraints": {"enum": ["f", "m"]}},
    {"name": "age", "type": "number", "constraints": {"minimum": 0, "maximum": 100}},
    {"name": "pay", "type": "number", "constraints": {"minimum": 0, "maximum": 1e6}},
    {"name": "score", "type": "number", "constraints": {"minimum": -9, "maximum": 9}},
    {
        "name": "joined",
        "type": "datetime",
        "constraints": {"minimum": "2000-01-01", "maximum": "2030-01-01"},
    },
]


def people(rows: int) -> pd.DataFrame:
    """Made-up people, whose ids, amounts and times are nearly all distinct."""
    rng = np.random.default_rng(0)
    seconds = pd.to_timedelta(rng.integers(600_000_000, size=rows), "s")
    return pd.DataFrame(
        {
            "id": [f"P{row:07}" for row in range(rows)],
            "sex": rng.choice(["f", "m"], rows),
            "age": rng.integers(18, 80, rows),
            "pay": rng.lognormal(10, 0.6, rows).round(2),
            "score": rng.normal(size=rows),
            "joined": pd.Timestamp("2005-01-01") + seconds,
            "job": rng.choice(["cook", "nurse", "pilot", "?"], rows),
        }
    )


def _seconds(source: Path, code: str, *arguments: Path) -> float:
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return float(subprocess.check_output(command, cwd=source))


def files(folder: Path) -> Iterator[Comparison]:
    """Times the reading of CSV and Parquet files, beside the release unpacked in `folder`."""
    frame = people(ROWS)
    frame.to_csv(folder / "plain.csv", index=False)
    frame.to_parquet(folder / "typed.parquet")
    spelled = frame.assign(
        pay=frame["pay"].map("${:,.2f}".format), joined=frame["joined"].dt.strftime("%d/%m/%Y")
    )
    spelled.to_csv(folder / "spelled.csv", index=False)
    people(600).to_csv(folder / "small.csv", index=False)
    schema = folder / "schema.json"
    schema.write_text(json.dumps({"fields": _FIELDS}))
    measures: dict[str, tuple[Any, ...]] = {
        "`read_table`, a CSV file of 600 rows": (_READ_TABLE, folder / "small.csv"),
        f"the same, {ROWS:,} rows": (_READ_TABLE, folder / "plain.csv"),
        "the same, with `$1,234.50` and `31/12/2024`": (_READ_TABLE, folder / "spelled.csv"),
        "the same rows in Parquet": (_READ_TABLE, folder / "typed.parquet"),
        "`publish`'s reading of the large CSV file": (
            _READ_PRIVATELY,
            folder / "plain.csv",
            schema,
        ),
    }
    for name, arguments in measures.items():
        sides = [
            functools.partial(_seconds, source, *arguments) for source in (commands.ROOT, folder)
        ]
        yield commands.in_turns(name, "the release", *sides, turns=3)._replace(compilation=None)


def wide_rows(folder: Path) -> Iterator[Comparison]:
    """Times `predict` on one wide row and one narrow row. A fifth of the columns are categories."""
    rng = np.random.default_rng(0)
    sides = []
    run = functools.partial(commands.run_command, commands.ROOT, str(folder))
    for width in (WIDE, NARROW):
        frame = pd.DataFrame(rng.normal(size=(200, width)).round(3)).add_prefix("x")
        frame = frame.assign(**{name: rng.choice([*"abc"], 200) for name in frame.columns[::5]})
        fitted, new, model = (f"{folder}/{name}{width}" for name in ("fitted", "new", "model"))
        frame.assign(sex=rng.choice(["f", "m"], 200)).to_csv(fitted, index=False)
        frame[:1].to_csv(new, index=False)
        run("cluster", fitted, "--k=3", "--sensitive=sex", "--method=kmeans", f"--out={model}")
        out = f"--out={folder}/assigned.csv", "--overwrite"
        sides.append(functools.partial(run, "predict", model, new, *out))
    name = f"`fairjax predict` on one row of {WIDE:,} columns"
    yield commands.in_turns(name, f"itself on {NARROW} columns", *sides, turns=5)


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        commands.unpack(RELEASE, folder)
        print(timing.table([*files(Path(folder)), *wide_rows(Path(folder))]))


if __name__ == "__main__":
    app.run(main)
