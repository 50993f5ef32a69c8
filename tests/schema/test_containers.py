"""One table gives one model, whether it comes as a file or in any library's container."""

import decimal
import json

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from fairjax import fair, hierarchy, io, metrics
from fairjax.errors import FairjaxWarning, InputError
from fairjax.estimators import FairClustering

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
N = 90
KMEANS = {"k": 3, "method": "kmeans"}
KINDS = np.arange(N) % 3
VECTORS = (4 * np.eye(5)[KINDS] + RNG.normal(size=(N, 5)) / 2).round(3)
PEOPLE = pd.DataFrame(
    {
        "age": np.where(np.arange(N) == 3, np.nan, RNG.integers(18, 80, N)),
        "pay": [f"${amount:,.2f}" for amount in RNG.uniform(500, 9000, N)],
        "joined": (np.datetime64("2020-01-01") + RNG.permutation(N) * 9).astype(str),
        "job": RNG.choice(["cook", " nurse", "?", ""], N),
        "member": RNG.random(N) < 0.5,
        "embedding": VECTORS.tolist(),
        "sex": RNG.choice(["f", "m", ""], N),
    }
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("people") / "people.csv"
    PEOPLE.to_csv(path, index=False)
    return path


def parsed(path):
    """The same people, with richer dtypes in place of text."""
    pay = [decimal.Decimal(text[1:].replace(",", "")) for text in PEOPLE["pay"]]
    joined = pd.to_datetime(PEOPLE["joined"], utc=True).dt.tz_convert("Asia/Tokyo")
    job = PEOPLE["job"].astype("category")
    age = PEOPLE["age"].astype("Sparse[float]")
    return PEOPLE.assign(pay=pay, joined=joined, job=job, age=age, embedding=[*VECTORS])


CONTAINERS = {
    "read_table": io.read_table,
    "read_csv": pd.read_csv,
    "pyarrow types": lambda path: pd.read_csv(path, dtype_backend="pyarrow", engine="pyarrow"),
    "nullable types": lambda path: pd.read_csv(path, dtype_backend="numpy_nullable"),
    "all text": lambda path: pd.read_csv(path, dtype=str, keep_default_na=False),
    "objects": lambda path: PEOPLE.astype(object).set_axis(np.arange(N) // 2),
    "parsed": parsed,
    "polars": lambda path: pl.read_csv(path, try_parse_dates=True),
    "lazy polars": lambda path: pl.from_pandas(PEOPLE).lazy(),
    "arrow": lambda path: pa.table(parsed(path).assign(age=PEOPLE["age"])),
    "record batch": lambda path: pa.RecordBatch.from_pandas(PEOPLE),
    "structured array": lambda path: PEOPLE.to_records(index=False),
    "periods": lambda path: PEOPLE.assign(joined=pd.PeriodIndex(PEOPLE["joined"], freq="D")),
    "date objects": lambda path: PEOPLE.assign(joined=pd.to_datetime(PEOPLE["joined"]).dt.date),
    "dict": lambda path: PEOPLE.to_dict("list") | {"embedding": VECTORS},
    "records": lambda path: PEOPLE.to_dict("records"),
    "two levels": lambda path: PEOPLE.set_axis(pd.MultiIndex.from_product([PEOPLE, [""]]), axis=1),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_frame_gives_the_model_of_its_file(path, container, run):
    out = path.with_name("out")
    if not out.exists():
        run("cluster", path, "--k", 3, "--method", "kmeans", "--sensitive", "sex", "--out", out)
    from_file = fair.load(out)
    frame = CONTAINERS[container](path)
    from_frame = fair.fit(KEY, frame, "sex", KMEANS)
    kinds = [column.kind for column in from_frame.preprocessor.columns]
    assert kinds == ["number", "number", "date", "category", "category", "vector"]
    assert from_frame.preprocessor.columns == from_file.preprocessor.columns
    assert from_frame.group_names == from_file.group_names == ("f", "m", "(missing)")
    written = pd.read_csv(out / "assignments.csv")
    confidence = fair.assign(from_frame, frame).max(1)
    np.testing.assert_allclose(confidence, written["confidence"], atol=1e-6)
    assert metrics.audit(written["cluster"], PEOPLE["sex"], KINDS)["accuracy"] == 1


def test_numeric_polars_goes_by_names():
    frame = pl.DataFrame({"a": VECTORS[:, 0], "b": VECTORS[:, 1], "sex": KINDS % 2})
    model = fair.fit(KEY, frame, frame["sex"], KMEANS)
    assert [column.name for column in model.preprocessor.columns] == ["a", "b"]
    probs = fair.assign(model, frame)
    np.testing.assert_array_equal(fair.assign(model, frame["b", "a"]), probs)
    np.testing.assert_array_equal(fair.assign(model, VECTORS[:, :2]), probs)


def test_sparse_is_dense():
    models = [fair.fit(KEY, x, KINDS % 2, KMEANS) for x in (VECTORS, sparse.csr_matrix(VECTORS))]
    np.testing.assert_array_equal(
        fair.assign(models[0], VECTORS), fair.assign(models[1], sparse.coo_array(VECTORS))
    )


def test_vectors_survive_parquet_gaps_and_saving(tmp_path):
    frame = pd.DataFrame({"v": [None, *VECTORS[1:]], "raw": [b"\xff"] * N, "sex": KINDS % 2})
    frame.to_parquet(tmp_path / "t.parquet")
    with pytest.warns(FairjaxWarning, match="Left out 'raw'"):
        table = io.read_table(tmp_path / "t.parquet")
    fair.save(fair.fit(KEY, table, "sex", KMEANS, workdir=tmp_path / "run"), tmp_path / "model")
    assert json.loads((tmp_path / "model" / "model.json").read_text())["format_version"] == 6
    model = fair.load(tmp_path / "model")
    prepared = model.preprocessor(frame)
    assert np.isnan(prepared[0]).all()
    scale = model.preprocessor.columns[0].scale  # One for all entries, to preserve distances.
    np.testing.assert_allclose(
        scale * (prepared[2] - prepared[1]), VECTORS[2] - VECTORS[1], atol=1e-5
    )
    with pytest.raises(InputError, match="have 2 numbers, and the model was trained on 5"):
        fair.assign(model, {"v": VECTORS[:, :2]})


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"the parcel came {i} days late" for i in range(N)], "'extra': free text.*--text"),
        ([[1.0] * (1 + i % 2) for i in range(N)], "'extra'.* one length.* left out"),
        ([b"\xff" * i for i in range(N)], "'extra' is no list of numbers.* left out"),
    ],
)
def test_what_is_no_feature_is_left_out_with_a_note(values, message):
    with pytest.warns(FairjaxWarning, match=message):
        model = fair.fit(KEY, {"a": VECTORS[:, 0], "extra": values}, KINDS % 2, KMEANS)
    assert model.preprocessor.shape == (1,)


def test_series_are_paired_by_label_or_else_by_position():
    clusters = pd.Series(KINDS % 2, [f"p{i}" for i in range(N)])
    shuffled = clusters.map({0: "f", 1: "m"}).sample(frac=1, random_state=0)
    assert metrics.audit(clusters, shuffled, shuffled[::-1])["disparate_impact"] == 1
    with pytest.warns(FairjaxWarning, match="paired by position"):
        assert metrics.audit(clusters, shuffled.reset_index(drop=True))["disparate_impact"] < 0.3

    frame = pd.DataFrame(VECTORS, clusters.index)
    model = fair.fit(KEY, frame, shuffled, {"k": 3, "method": "falg"})
    in_order = shuffled[frame.index].to_numpy()
    np.testing.assert_array_equal(
        fair.assign(model, frame, shuffled), fair.assign(model, frame, in_order)
    )


WITH_A_GAP = ["f", "m"] * 44 + ["f", None]


@pytest.mark.parametrize(
    "groups",
    [
        WITH_A_GAP,
        [*WITH_A_GAP[:-1], np.nan],
        [*WITH_A_GAP[:-1], ""],
        np.array([*WITH_A_GAP[:-1], pd.NA]),
        np.ma.masked_equal([*WITH_A_GAP[:-1], "x"], "x"),
        pd.Categorical(WITH_A_GAP),
        pd.Series(WITH_A_GAP, dtype="string[pyarrow]"),
        pl.Series(WITH_A_GAP, dtype=pl.Categorical),
        pa.chunked_array([WITH_A_GAP]),
        {"sex": WITH_A_GAP},
    ],
    ids=range(10),
)
def test_a_missing_group_is_missing_in_every_container(groups):
    findings = metrics.examine(KINDS, groups)
    assert [(group["group"], group["rows"]) for group in findings["groups"]] == [
        ("f", 45),
        ("m", 44),
        ("(missing)", 1),
    ]


def test_a_named_matrix_keeps_its_names():
    matrix = pd.DataFrame([[0, 1, 2], [1, 0, 3], [2, 3, 0]], [*"cab"], [*"cab"])
    listed = matrix.reset_index(names="who")
    for form in (matrix, matrix.iloc[::-1], listed, pl.from_pandas(listed), pl.from_pandas(matrix)):
        graph = hierarchy.as_graph(form)
        assert (graph.topology.nodes, graph.weights.tolist()) == (("a", "b", "c"), [3, 1, 2])


def test_bands_from_pd_cut_and_integers_of_128_bits():
    bands = pd.cut(np.arange(60), [-1, 29, 60])
    findings = metrics.examine(np.arange(60) % 2, bands)
    assert [group["group"] for group in findings["groups"]] == ["(-1, 29]", "(29, 60]"]
    wide = pl.DataFrame({"n": pl.Series(np.arange(60) % 2, dtype=pl.Int128)})
    assert metrics.audit(wide["n"], wide)["selection_ratio"] == 0


def test_an_estimator_takes_gaps_in_an_array():
    x = np.repeat([[0.0, 0], [9, 9]], 30, 0)
    x[0, 0] = np.nan
    model = FairClustering(2, method="kmeans").fit(x, sensitive_features=np.arange(60) % 2)
    assert model.predict(x[:2]).tolist() == [model.labels_[1]] * 2
