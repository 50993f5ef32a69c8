"""A long table, read and assigned in parts, gives what it gives whole."""

import gzip

import numpy as np
import pandas as pd
import pytest

from fairjax import commands, limits
from fairjax.commands import predicting
from fairjax.errors import InputError
from fairjax.io import parts, tables
from fairjax.schema.declared import Declared

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

N = 9000
RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "note": RNG.choice(
            ['5" tall', "two\nlines\nor more", "=1+1", "café, noir", "", "Total"], N
        ),
        "pay": np.where(np.arange(N) < 3000, np.nan, RNG.normal(50, 9, N).round(1)),
        "age": RNG.integers(18, 80, N),
        "job": RNG.choice(["cook", "nurse", "?"], N),
    }
)
PEOPLE.loc[N - 8 :, "note"] = "plain"
CSV = PEOPLE.to_csv(index=False)
WRITERS = {
    "plain.csv": lambda path: path.write_text(CSV, "utf-8"),
    "excel.csv": lambda path: path.write_bytes(CSV.replace("\n", "\r\n").encode("cp1252")),
    "wide.csv": lambda path: path.write_text(CSV, "utf-16"),
    "packed.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV.encode("utf-8-sig"))),
    "titled.csv": lambda path: path.write_text(
        f"Staff\n\n{CSV}{CSV}Total,1,2,\n\nBy HR\n", "utf-8"
    ),
    "lines.jsonl": lambda path: PEOPLE.to_json(path, orient="records", lines=True),
    "one.parquet": lambda path: PEOPLE.to_parquet(path, row_group_size=700),
    "folder": lambda path: PEOPLE.assign(year=np.arange(N) // 4000).to_parquet(
        path, partition_cols=["year"]
    ),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    PEOPLE.to_csv(folder / "people.csv", index=False)
    commands.cluster(folder / "people.csv", 3, folder / "out", method="kmeans", exclude="note")
    return folder / "out"


@pytest.mark.parametrize("name", WRITERS)
def test_parts_give_the_same_file_as_the_whole(name, model, tmp_path, monkeypatch):
    WRITERS[name](path := tmp_path / name)
    flags = {"keep": "note", "explain": True, "probabilities": True}
    whole = commands.predict(model, path, tmp_path / "whole.csv", **flags)
    monkeypatch.setattr(parts, "PART_BYTES", 20_011)
    in_parts = commands.predict(model, path, tmp_path / "parts.csv", **flags)
    np.testing.assert_array_equal(in_parts, whole)
    assert (tmp_path / "parts.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()

    frames = [table.frame for table in parts.open_in_parts(path, Declared())]
    assert len(frames) > 2 or name == "wide.csv"
    assert pd.concat(frames).index.tolist() == tables.open_table(path).frame.index.tolist()
    written = pd.read_csv(tmp_path / "parts.csv", keep_default_na=False)["note"][:N]
    assert written.tolist() == PEOPLE["note"].replace("=1+1", "'=1+1").tolist()


def test_a_long_table_passes_the_limit_on_rows_and_is_still_checked(model, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 20_011)
    monkeypatch.setitem(limits.LIMITS, "rows", 5000)
    monkeypatch.setattr(predicting, "_SAMPLED_CELLS", 8000)
    WRITERS["plain.csv"](path := tmp_path / "people.csv")
    said = []
    assert len(commands.predict(model, path, tmp_path / "a.csv", show=said.append)) == N
    assert "one row in" in said[0]

    PEOPLE.assign(age=12 * PEOPLE["age"]).to_csv(path, index=False)
    with pytest.raises(InputError, match="another unit"):
        commands.predict(model, path, tmp_path / "b.csv")
    path.write_text(f'{CSV}"open,1,2,cook\n', "utf-8")
    with pytest.raises(InputError, match=f"line {CSV.count(chr(10)) + 1}: a quote"):
        commands.predict(model, path, tmp_path / "b.csv")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.csv", "people.csv"]
