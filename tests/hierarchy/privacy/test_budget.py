import json
import multiprocessing
import os
import signal
import tempfile
import time
from pathlib import Path

import networkx as nx
import pytest

from fairjax import hierarchy
from fairjax.errors import InputError
from fairjax.hierarchy import Budget, BudgetError
from fairjax.privacy import noise
from fairjax.privacy.guarantee import Terms

GRAPH = hierarchy.as_graph(nx.path_graph(4), nodes=range(4))
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
quiet_forks = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "budget.json"


def test_tenths_add_up_exactly_and_then_no_more_is_spent(path):
    budget = Budget.open(path, 0.3)
    ids = [
        hierarchy.release(GRAPH, 0.1, protect="weight", budget=each).release_id
        for each in (budget, path, str(path))
    ]
    before = path.read_bytes()
    with pytest.raises(BudgetError, match=r"has 0 left of 0\.3"):
        hierarchy.release(GRAPH, 1e-12, protect="weight", budget=budget)
    statement = budget.statement()
    assert (statement.spent, statement.left, path.read_bytes()) == ((0.3, 0), (0, 0), before)
    assert [charge.release_id for charge in statement.releases] == ids and len({*ids}) == 3


def test_delta_is_capped_too(path, tmp_path):
    terms = {"protect": "person", "nodes": ["a", "b"], "delta": 1e-6}
    with pytest.raises(BudgetError, match="δ = 1e-06"):
        hierarchy.release([], 1, **terms, budget=Budget.open(tmp_path / "pure.json", 5))
    hierarchy.release([], 1, **terms, budget=Budget.open(path, 5, 1.5e-6))
    with pytest.raises(BudgetError, match="--delta 5e-07 or less"):
        hierarchy.release([], 1, **terms, budget=path)


@pytest.mark.parametrize(
    "other", [{"protect": "edge"}, {"protect": "event", "sensitivity": 2}, {"protect": "weight"}]
)
def test_the_first_release_fixes_the_terms(path, other):
    hierarchy.release(GRAPH, 1, protect="event", budget=Budget.open(path, 5))
    with pytest.raises(BudgetError, match="don't add up"):
        hierarchy.release(GRAPH, 1, **other, budget=path)


def test_it_is_charged_before_the_noise_and_after_the_checks(path, monkeypatch):
    budget = Budget.open(path, 5)
    with pytest.raises(InputError, match="--nodes"):
        hierarchy.release(nx.path_graph(3), 1, protect="edge", budget=budget)
    assert budget.statement().spent == (0, 0)
    monkeypatch.setattr(noise, "add_laplace", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        hierarchy.release(GRAPH, 1, protect="weight", budget=budget)
    assert budget.statement().spent == (1, 0)


def test_a_link_is_the_same_account(path, tmp_path):
    Budget.open(path, 1)
    path.chmod(0o660)
    (tmp_path / "link").symlink_to(path)
    hierarchy.release(GRAPH, 1, protect="weight", budget=tmp_path / "link")
    assert Budget(path).statement().left == (0, 0) and path.stat().st_mode & 0o777 == 0o660


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"total_epsilon": "9"}, "damaged"),
        ({"total_delta": None}, "damaged"),
        ({"releases": [{"time": "", "epsilon": -5, "delta": 0, "release_id": ""}]}, "damaged"),
        ({"releases": None}, "damaged"),
        ({"format_version": 2}, "Upgrade"),
        ({"format": "fairjax tree"}, "does not describe"),
    ],
)
def test_a_changed_file_is_refused_and_never_reopened(path, change, cause):
    Budget.open(path, 1)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=cause):
        hierarchy.release(GRAPH, 1, protect="weight", budget=path)
    with pytest.raises(InputError, match="exists already"):
        Budget.open(path, 1)


def spend_until_refused(path, receipts, epsilon):
    with receipts.open("a", buffering=1) as file:
        try:
            while True:
                Budget(path).spend(Terms("edge", epsilon), "id")
                file.write("paid\n")
        except BudgetError:
            pass


def spenders(path, receipts, count, epsilon=0.1):
    context = multiprocessing.get_context("fork")
    processes = [
        context.Process(target=spend_until_refused, args=(path, receipts, epsilon))
        for _ in range(count)
    ]
    for process in processes:
        process.start()
    return processes


@forks
@quiet_forks
def test_racing_processes_spend_exactly_the_total(path, tmp_path):
    Budget.open(path, 6)
    for process in spenders(path, tmp_path / "receipts", 6):
        process.join()
    assert (tmp_path / "receipts").read_text().count("paid") == 60
    assert len(Budget(path).statement().releases) == 60


@forks
@quiet_forks
def test_a_kill_leaves_it_whole_and_unlocked(path, tmp_path):
    budget, receipts = Budget.open(path, 30), tmp_path / "receipts"
    for _ in range(8):
        before = len(budget.statement().releases)
        (process,) = spenders(path, receipts, 1, 1e-6)
        while len(budget.statement().releases) < before + 2 and process.is_alive():
            time.sleep(0.001)
        os.kill(process.pid, signal.SIGKILL)
        process.join()
        assert len(budget.statement().releases) >= max(
            receipts.read_text().count("paid"), before + 2
        )


@forks
@quiet_forks
@pytest.mark.skipif(
    not hasattr(os, "geteuid") or os.geteuid(), reason="needs root, to be two users"
)
def test_two_users_share_a_budget_through_their_group():
    def as_user(user, action):
        def work():
            os.setgroups([shared])
            os.setgid(user)
            os.setuid(user)
            os.umask(0o077)
            action()

        (process := multiprocessing.get_context("fork").Process(target=work)).start()
        process.join()
        assert process.exitcode == 0

    def open_it():
        Budget.open(path, 5)
        os.chown(path, -1, shared)
        path.chmod(0o660)

    shared = 60_000
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 0, shared)
        Path(folder).chmod(0o770)
        Budget.open(Path(folder, "first.json"), 1)  # The users may be unable to import anything.
        path = Path(folder, "budget.json")
        as_user(60_001, open_it)
        for user in (60_002, 60_001, 60_002):
            as_user(user, lambda: Budget(path).spend(Terms("edge", 1.0), "id"))
        assert Budget(path).statement().spent == (3, 0)
