"""A later file is read as the first was, and nothing in it is lost in silence."""

import json

import jax
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from PIL import Image

from fairjax import commands, fair, hierarchy, segments

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

N, RNG = 600, np.random.default_rng(0)
KIND = np.arange(N) % 3
PEOPLE = pd.DataFrame(
    {
        "sex": RNG.choice(["f", "m"], N),
        "age": RNG.normal(28 + 17 * KIND, 4).round(),
        "income": RNG.normal(25_000 + 15_000 * KIND, 4000).round(2),
        "city": np.array(["Paris", "Lyon", "Nice"])[KIND],
    }
)
FIELDS = [
    {"name": "sex", "type": "string", "role": "group", "constraints": {"enum": ["f", "m"]}},
    {"name": "age", "type": "number", "constraints": {"minimum": 18, "maximum": 90}},
    {"name": "income", "type": "number", "constraints": {"minimum": 0, "maximum": 90_000}},
    {"name": "city", "type": "string", "constraints": {"enum": ["Paris", "Lyon", "Nice"]}},
]
KMEANS = {"sensitive": "sex", "method": "kmeans"}


def as_spss(path, cities, missing=None, **changes):
    frame = PEOPLE.assign(city=PEOPLE["city"].map({city: code for code, city in cities.items()}))
    declared = {"variable_value_labels": {"city": cities}, "missing_ranges": missing or {}}
    pyreadstat.write_sav(frame.assign(**changes), path, **declared)
    return path


def some(column, value):
    return PEOPLE[column].mask(np.arange(N) < 40, value)


@pytest.fixture(scope="module")
def first_wave(tmp_path_factory):
    folder, cities = (
        tmp_path_factory.mktemp("wave"),
        {1: "Paris", 2: "Lyon", 3: "Nice", 9: "Refused"},
    )
    missing = {"income": [{"lo": 999_990, "hi": 999_999}]}
    path = as_spss(folder / "first.sav", cities, missing, income=some("income", 999_999))
    commands.cluster(path, 3, folder / "out", **KMEANS)
    return folder / "out"


@pytest.mark.parametrize("form", ["spss", "csv"])
def test_a_later_waves_own_codes_and_labels_count(first_wave, form, tmp_path):
    later = {"age": some("age", -9), "income": some("income", 999_998)}
    if form == "spss":
        missing = {"age": [-9], "income": [{"lo": 999_990, "hi": 999_999}]}
        path = as_spss(tmp_path / "a.sav", {1: "Lyon", 9: "Nice", 3: "Paris"}, missing, **later)
    else:  # An export of the codes, which declares nothing.
        later |= {"age": some("age", np.nan), "city": KIND + 1}
        PEOPLE.assign(**later).to_csv(path := tmp_path / "a.csv", index=False)
    blanked = PEOPLE.assign(age=some("age", np.nan), income=some("income", np.nan))
    probs = commands.predict(first_wave, path, tmp_path / "out.csv")
    np.testing.assert_array_equal(probs, fair.assign(fair.load(first_wave), blanked))


@pytest.mark.parametrize(
    "cities", [PEOPLE["city"], pd.Categorical(KIND + 1)], ids=["names", "codes"]
)
def test_a_model_of_a_plain_table_reads_a_labelled_file(cities, tmp_path):
    model = fair.fit(
        jax.random.key(0), PEOPLE.assign(city=cities), "sex", {"k": 3, "method": "kmeans"}
    )
    fair.save(model, tmp_path / "model")
    path = as_spss(tmp_path / "a.sav", {1: "Paris", 2: "Lyon", 3: "Nice"})
    probs = commands.predict(tmp_path / "model", path, tmp_path / "out.csv")
    np.testing.assert_array_equal(probs, fair.assign(model, PEOPLE.assign(city=cities)))


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    many, folder = pd.concat([PEOPLE] * 10), tmp_path_factory.mktemp("release") / "out"
    segments.save(
        segments.simulate(jax.random.key(0), many, {"fields": FIELDS[1:]}, 3, 2.0, 1e-6), folder
    )
    return folder


@pytest.mark.parametrize("model", ["first_wave", "release"])
@pytest.mark.parametrize(
    ("rows", "factor"), [(99, 1e-3), (30, 1 / 12), (30, 12), (2, 100), (1, 1e-3)]
)
def test_another_unit_is_refused_in_a_small_file_too(model, rows, factor, request, run, tmp_path):
    predict = (
        "predict",
        request.getfixturevalue(model),
        tmp_path / "a.csv",
        "--out",
        tmp_path / "b.csv",
    )
    PEOPLE[:rows].assign(income=PEOPLE["income"] * factor).to_csv(tmp_path / "a.csv", index=False)
    assert "'income' seems to be in another unit" in run(*predict)[2]
    PEOPLE.nsmallest(rows, "income").to_csv(tmp_path / "a.csv", index=False)
    assert run(*predict)[0] == 0


@pytest.mark.parametrize(("model", "before"), [("first_wave", "6.7%"), ("release", "-")])
def test_blanks_stand_beside_the_fits(model, before, request, run, tmp_path):
    PEOPLE.assign(income=PEOPLE["income"].mask(KIND > 0)).to_csv(tmp_path / "a.csv", index=False)
    printed = run(
        "predict", request.getfixturevalue(model), tmp_path / "a.csv", "--out", tmp_path / "b"
    )[1]
    assert f"| income | 400 | 66.7% | {before} |" in " ".join(printed.split())


def test_predict_replaces_its_own_file_whatever_was_kept(first_wave, run, tmp_path):
    PEOPLE.to_csv(tmp_path / "a.csv", index=False)
    predict = "predict", first_wave, tmp_path / "a.csv", "--out", tmp_path / "b.csv", "--overwrite"
    assert [run(*predict, *keep)[0] for keep in (["--keep=sex,age"], ["--keep=city"], [])] == [
        0
    ] * 3


def test_a_refit_keeps_the_earlier_schema_and_finds_new_codes(tmp_path):
    PEOPLE.assign(team=KIND).to_csv(tmp_path / "a.csv", index=False)
    PEOPLE.assign(team=KIND, age=some("age", -99), new=KIND).to_csv(tmp_path / "b.csv", index=False)
    commands.cluster(
        tmp_path / "a.csv", 3, tmp_path / "a", exclude="income", categorical="team", **KMEANS
    )
    commands.cluster(tmp_path / "b.csv", 3, tmp_path / "b", like=tmp_path / "a", method="kmeans")
    config, later = {"k": 3, "method": "kmeans"}, pd.read_csv(tmp_path / "b.csv")
    in_python = fair.fit(jax.random.key(0), later, "sex", config, like=fair.load(tmp_path / "a"))
    for model in (fair.load(tmp_path / "b"), in_python):
        age, *others = model.preprocessor.columns
        assert [(c.name, c.kind) for c in others] == [("city", "category"), ("team", "category")]
        assert age.known == 1 - 40 / N


@pytest.fixture
def publish(run, tmp_path):
    def publish(frame, *flags, **options):
        frame.to_csv(tmp_path / "a.csv", index=False, **options)
        (tmp_path / "schema.json").write_text(json.dumps({"fields": FIELDS[1:]}))
        budget = hierarchy.Budget.open(tmp_path / "budget.json", 1, 1e-6)
        files = tmp_path / "a.csv", "--schema", tmp_path / "schema.json", "--out", tmp_path / "out"
        terms = "--k=2", "--epsilon=1", "--delta=1e-6", "--budget", tmp_path / "budget.json"
        return run("publish", *files, *terms, *flags)[2], budget.statement().spent[0]

    return publish


def test_the_holder_is_told_of_every_cell_that_is_not_as_it_was(publish, tmp_path):
    ages = pd.Series([None] * 5 + ["old"] * 3 + [200] * 2 + [40] * (N - 10))
    said, spent = publish(PEOPLE.assign(age=ages, city=some("city", "Metz")))
    assert "600 cells in 'age', 5 missing, 3 unreadable (such as 'old'), 2 clipped" in said
    assert "'city', 40 unlisted (such as 'Metz')" in said and spent == 1
    assert not any(b"Metz" in path.read_bytes() for path in (tmp_path / "out").rglob("*.*"))


_EUROPEAN = PEOPLE.assign(
    age=PEOPLE["age"] + 0.5, income=PEOPLE["income"].round(-1).div(1000).map("{:.3f}".format)
)


@pytest.mark.parametrize(
    ("frame", "options", "cause"),
    [
        (PEOPLE[:0], {}, "a header and no rows"),
        (PEOPLE.assign(city=KIND), {}, "'city', 600 unlisted"),
        (PEOPLE.assign(age="young"), {}, "'age', 600 unreadable"),
        (PEOPLE.assign(age=None), {}, "'age', 600 missing"),
        (PEOPLE.assign(age=12 * PEOPLE["age"]), {}, "'age', 600 clipped"),
        (PEOPLE.drop(columns="age"), {}, "no column 'age'"),
        (_EUROPEAN, {"sep": ";", "decimal": ","}, "in 'income' could be"),
    ],
)
def test_a_table_that_is_mostly_unread_is_refused_before_the_charge(publish, frame, options, cause):
    said, spent = publish(frame, **options)
    assert cause in said and spent == 0


def test_a_decimal_mark_that_the_holder_gives_is_deployed_too(publish, tmp_path):
    assert publish(_EUROPEAN, "--decimal=comma", sep=";", decimal=",")[1] == 1
    income = fair.load(tmp_path / "out").preprocessor.read(_EUROPEAN[:1])["income"].item()
    assert income == PEOPLE["income"].round(-1)[0]


def test_many_combinations_can_be_balanced_separately(tmp_path):
    groups = {f"g{size}": RNG.integers(size, size=3000) for size in (2, 3, 5, 6)}
    config = {"k": 2, "balance": {"restarts": 2, "rounds": 3}}
    x = RNG.normal(size=(3000, 2))
    model = fair.fit(jax.random.key(0), x, groups, config, fairness="balance", separately=True)
    assert len(model.group_names) == 180


def test_ages_in_years_get_the_advice_to_use_bands(run, tmp_path):
    PEOPLE[:150].assign(segment=RNG.integers(2, size=150)).to_csv(tmp_path / "a.csv", index=False)
    printed = run("audit", tmp_path / "a.csv", "--cluster=segment", "--sensitive=age")[2]
    assert "--bands age=" in " ".join(printed.split())


def pictures(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(RNG.integers(255, size=(8, 8), dtype=np.uint8)).save(folder / name)


def test_a_list_of_pictures_may_name_their_folder(refused, run, tmp_path):
    names = [f"{row:03}.png" for row in range(24)]
    pictures(tmp_path / "img", names)
    PEOPLE[:24].assign(file=names).to_csv(tmp_path / "list.csv", index=False)
    flags = (
        tmp_path / "list.csv",
        "--k=2",
        "--sensitive=sex",
        "--method=kmeans",
        "--out",
        tmp_path / "out",
    )
    refused("--pictures-in", "cluster", *flags)
    assert run("cluster", *flags, "--pictures-in", tmp_path / "img")[0] == 0
    later = tmp_path / "out", tmp_path / "list.csv", "--out", tmp_path / "b.csv"
    assert run("predict", *later, "--pictures-in=img")[0] == 0


def test_train_and_test_are_no_groups(tmp_path):
    files = [(split, row) for split in ("train", "test") for row in range(12)]
    pictures(tmp_path / "deep", (f"{split}/{'fm'[row % 2]}/{row}.png" for split, row in files))
    commands.cluster(tmp_path / "deep", 2, tmp_path / "out", method="kmeans")
    assert fair.load(tmp_path / "out").group_names == ("f", "m")
    pictures(tmp_path / "flat", (f"{split}/{row}.png" for split, row in files))
    commands.cluster(tmp_path / "flat", 2, tmp_path / "b", method="kmeans")
    assert not fair.load(tmp_path / "b").has_groups
