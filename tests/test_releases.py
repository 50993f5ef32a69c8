"""A release is judged as it is deployed, protects the person, and pays only for what it needs."""

import dataclasses
import json

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from benchmarks import releases
from fairjax import commands, fair, hierarchy, report, segments
from fairjax.errors import InputError
from fairjax.segments import api, files, measurement, reading, traits, verdict

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

N = 4000
RNG = np.random.default_rng(0)
KEY = jax.random.key(0)
IS_SENIOR = RNG.random(N) < 0.5
PEOPLE = pd.DataFrame(
    {
        "sex": RNG.choice(["f", "m"], N),
        "age": RNG.normal(30 + 25 * IS_SENIOR, 5),
        "hours": np.where(RNG.random(N) < 0.4, np.nan, RNG.normal(30 + 9 * IS_SENIOR, 5)),
        "income": RNG.lognormal(10.5, 1, N),
    }
)


def schema(most_income=5e6):
    return releases.schema_with(age=(0, 100), hours=(0, 80), income=(0, most_income))


def test_without_noise_the_figures_are_those_of_the_deployed_segments():
    def exact(chunks, sensitivity, share):
        return np.asarray(chunks).sum(0, np.int64).astype(float), 1e-3

    people = PEOPLE.copy()
    people.loc[:29, ["age", "hours", "income"]] = np.nan  # They get no cluster.
    public = reading.public_of(schema(), "sex")
    released = api.release(KEY, api.private_values(people, public, None, False), public, 3, exact)
    model = segments.Publication(public, jax.device_get(released), {"private": False}).model
    clusters = fair.assign(model, people[30:]).argmax(1)
    np.testing.assert_array_equal(released.counts[:, :2], pd.crosstab(clusters, people["sex"][30:]))
    means = measurement.means(released.measured, public).values
    numbers = people[30:].iloc[:, 1:]
    np.testing.assert_allclose(
        means, [*numbers.groupby(clusters).mean().values, numbers.mean()], rtol=1e-3
    )


@pytest.mark.parametrize("most_income", [5e6, 100_000])
def test_margins_cover_the_truth_or_the_figure_is_a_bound(most_income):
    publications = [
        segments.simulate(
            jax.random.key(seed), PEOPLE, schema(most_income), 3, 4.0, 1e-6, sensitive="sex"
        )
        for seed in range(12)
    ]
    checks = [releases.judged(publication, PEOPLE) for publication in publications]
    for kind in ("counts", "means", "overall"):
        assert np.concatenate([draw[kind] for draw in checks]).mean() > 0.88
    incomes = [trait for trait in traits.profiles(publications[0]) if trait.column == "income"]
    assert incomes[0].overall.startswith("at least") == (most_income < 1e6)


def is_mostly_noise(publication):
    return verdict.findings(publication)["is_mostly_noise"]


@pytest.mark.parametrize("seed", range(3))
def test_the_warning_of_noise_follows_the_margins_that_are_printed(seed):
    def release(**bounds):
        public = releases.schema_with(**bounds)
        return segments.simulate(jax.random.key(seed), PEOPLE, public, 3, 1, 1e-6, sensitive="sex")

    def margins_of_age(publication):
        ages = (trait for trait in traits.profiles(publication) if trait.column == "age")
        return [float(trait.margin.replace(",", "")) for trait in ages]

    # The two kinds of people are 25 years apart.
    tight = release(age=(0, 100), hours=(0, 80), income=(0, 300_000))
    assert np.median(margins_of_age(tight)) < 10 and not is_mostly_noise(tight)
    loose = release(age=(0, 5000), hours=(0, 5000), income=(0, 5e7))
    assert min(margins_of_age(loose)) > 25 and is_mostly_noise(loose)

    # The counts are as exact as before, and only the profiles' noise is greater.
    measured = tight.released.measured
    noisier = tight.released._replace(measured=measured._replace(deviation=30 * measured.deviation))
    assert is_mostly_noise(dataclasses.replace(tight, released=noisier))


def test_one_loose_bound_does_not_condemn_the_other_columns():
    publication = segments.simulate(KEY, PEOPLE, schema(5e8), 3, 4.0, 1e-6, sensitive="sex")
    assert not is_mostly_noise(publication)


@pytest.mark.parametrize("seed", range(6))
def test_classes_that_are_balanced_already_are_kept(seed):
    table, classes = releases.three_classes(seed, lean=0.01, shift=0)
    public = releases.schema_with(age=(10, 90), income=(0, 100_000), score=(0, 8))
    publication = segments.simulate(
        jax.random.key(seed), table, public, 3, 2.0, 1e-6, sensitive="sex"
    )
    assert adjusted_rand_score(classes, fair.assign(publication.model, table).argmax(1)) > 0.95


VISITS = pd.concat([PEOPLE.assign(patient_id=np.arange(N)), PEOPLE[:900].assign(patient_id=7)])


def test_all_of_one_persons_rows_are_one_row_to_the_mechanism():
    public = reading.public_of(schema())
    ids = ["07", " 7.0", "7"] * 300
    visits = VISITS.assign(patient_id=[*range(N), *ids]).sample(frac=1, random_state=0)
    without = visits[~visits["patient_id"].isin([7, *ids])]
    with_person, without_person = (
        api.private_values(table, public, "patient_id", False) for table in (visits, without)
    )
    assert len(with_person) == N
    first = np.flatnonzero(visits["patient_id"].isin([7, *ids]))[0]
    pd.testing.assert_frame_equal(
        with_person.drop(index=first).reset_index(drop=True), without_person.reset_index(drop=True)
    )


@pytest.fixture
def publish(run, tmp_path):
    VISITS.assign(store_id=np.arange(len(VISITS)) % 50).to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "schema.json").write_text(json.dumps(schema()))
    budget = hierarchy.Budget.open(tmp_path / "budget.json", 5, 1e-5)
    paths = tmp_path / "a.csv", "--schema", tmp_path / "schema.json", "--out", tmp_path / "out"
    terms = "--k=2", "--epsilon=1", "--delta=1e-6", "--budget", budget.path
    return lambda *flags: (*run("publish", *paths, *terms, *flags), budget.statement())


def test_an_id_that_repeats_is_refused_before_the_charge_until_it_is_named(publish, tmp_path):
    status, _, stderr, account = publish()
    assert status == 2 and "--person patient_id" in stderr and not account.releases
    status, printed, stderr, account = publish("--person=patient_id")
    assert status == 0 and "left out 900 more" in stderr and account.unit == "person"
    assert "any one person" in printed and "The schema is public" in printed
    assert "several ids" in (tmp_path / "out/report.html").read_text()


def test_the_holder_may_say_that_it_is_no_id_of_people(publish):
    assert publish("--one-row-each")[3].unit == "row"


def test_an_error_after_the_charge_says_that_epsilon_was_spent(publish, run, monkeypatch, tmp_path):
    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(files, "write", full_disk)
    status, _, stderr, account = publish("--one-row-each")
    assert status == 2 and stderr.count("ε = 1 was spent") == 1 and account.spent[0] == 1

    monkeypatch.setattr("fairjax.commands.trees.write_tree", full_disk)
    (tmp_path / "ties.csv").write_text("source,target,weight\na,b,1\nb,c,2\n")
    budget = hierarchy.Budget.open(tmp_path / "ties.json", 5)
    flags = "--protect=weight", "--epsilon=2", "--budget", budget.path, "--out", tmp_path / "tree"
    assert "ε = 2 was spent" in run("tree", tmp_path / "ties.csv", *flags)[2]


@pytest.mark.parametrize("totals", [(31, 0), (1, 0.01)])
def test_a_budget_refuses_totals_that_no_release_could_have(totals, tmp_path):
    with pytest.raises(InputError, match="or less"):
        hierarchy.Budget.open(tmp_path / "budget.json", *totals)
    assert not (tmp_path / "budget.json").exists()


def test_a_schema_is_not_public_once_rows_have_added_to_it(tmp_path):
    PEOPLE.assign(age=PEOPLE["age"].mask(np.arange(N) < 30, -99)).to_csv(
        tmp_path / "a.csv", index=False
    )
    drafted = commands.schema(tmp_path / "a.csv", tmp_path / "b.json", schema=schema())
    assert "-99" in drafted.fields[1].missing and not drafted.is_public
    assert json.loads((tmp_path / "b.json").read_text())["public"] is False


def test_a_trees_page_names_its_unit_as_a_row_of_the_file():
    log = nx.complete_graph("abc")
    tree = hierarchy.build(KEY, hierarchy.release(log, 1.0, protect="event", nodes=[*"abc"]))
    page = report.tree_html(tree)
    assert "one row of the file" in page and "meeting" not in page
