import json
from pathlib import Path

import pytest

from fairjax.cli import configs
from fairjax.errors import InputError
from fairjax.experiments.reproduction import fair_runs, pages, runner, tabulation
from fairjax.experiments.reproduction.runs import Run, Store

ROOT = Path(__file__).parents[2]


@pytest.mark.long
def test_the_quick_preset_makes_everything_and_a_second_run_computes_nothing(
    launch, raw_dir, imagenet_weights, tmp_path
):
    command = "reproduce", "configs/reproduce_quick.py", tmp_path
    done = launch(*command)
    assert done.returncode == 0, done.stderr
    results = runner.read_results(tmp_path / "results.json")
    assert tuple(results["items"]) == runner.ITEMS
    assert {path.stem for path in tmp_path.glob("*.png")} == {
        "figure2",
        "figure2_classes",
        "poster",
        "scaling",
        "lower_bound",
    }
    rows = results["items"]["table4"]["rows"]
    assert list(rows) == ["default", "paper", "dfc", "fcmi", "kmeans", "resnet", "falg", "majority"]
    assert all(0 < run["accuracy"] < 1 for (run,) in rows.values())

    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "cells").iterdir()}
    assert launch(*command, "--only=table1,figure2").stdout == done.stdout
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "cells").iterdir()} == written


def test_the_posters_half_needs_no_data_and_the_other_says_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.delenv("FAIRJAX_RAW_DIR", raising=False)
    config = configs.load(ROOT / "configs" / "reproduce_quick.py")
    config.workers = 1
    with pytest.raises(InputError, match="Put MTFL"):
        runner.run(config, tmp_path, ["lower_bound", "table6"])
    with pytest.raises(InputError, match="Did you mean 'figure2'"):
        runner.run(config, tmp_path, ["figure 2"])
    assert not list(tmp_path.iterdir())
    small, large = runner.run(config, tmp_path, ["lower_bound"])["items"]["lower_bound"]
    assert min(large["errors"]["denoised"][1]) > 1.5 * max(small["errors"]["denoised"][1])
    assert max(large["errors"]["no-privacy"][1]) < 1e-6


def test_workers_share_the_runs(tmp_path):
    store = Store(tmp_path, 2)
    runs = [Run(dict, {"x": x}) for x in range(3)]
    store.fill(runs, "")
    assert [store[run]["x"] for run in runs] == [0, 1, 2]


def test_a_failed_run_keeps_its_finished_runs(tmp_path):
    calls = []

    def invert(x):
        calls.append(x)
        return {"value": 1 / x}

    with pytest.raises(ZeroDivisionError):
        Store(tmp_path, 1).fill([Run(invert, {"x": x}) for x in (1, 2, 0, 4)], "")
    store = Store(tmp_path, 1)
    store.fill([Run(invert, {"x": x}) for x in (1, 2, 4, 4)], "")
    assert calls == [1, 2, 0, 4] and store[Run(invert, {"x": 2})]["value"] == 0.5


def test_methods_share_data_seeds_and_budget_and_the_pick_ignores_test_scores():
    class Results:
        def __getitem__(self, run):
            weight = run.arguments["config"]["sinkhorn_weight"]
            return {
                "flaws": ["flat"] * (weight == 2),
                "merit": weight,
                "test": {"accuracy": -weight},
            }

    plan = fair_runs.Plan(configs.load(ROOT / "configs" / "reproduce.py"), Results())
    assert plan.picked("table6", "default") == {"sinkhorn_weight": 0.5}
    for table in fair_runs.COMPARISONS:
        rows = plan.rows(table)
        splits = {
            json.dumps([[c.arguments[n] for n in ("data", "seed")] for c in r])
            for name, r in rows.items()
            if not name.endswith(fair_runs.TEN)
        }
        assert len(splits) == 1
        assert (
            len(
                {
                    rows[name][0].arguments["config"].get("steps")
                    for name in ("default", "paper", "dfc", "fcmi")
                }
            )
            == 1
        )


def test_a_table_gives_the_papers_figure_and_marks_a_loss():
    def run(accuracy):
        return dict.fromkeys(tabulation.HEADINGS, 0.0) | {"accuracy": accuracy}

    item = {"rows": {"default": [run(0.9), run(0.8)], "dfc": [run(0.8), None]}, "picked": {}}
    ours, dfc = (
        line.split("|")[2].strip() for line in tabulation.markdown("table1", item).splitlines()[2:4]
    )
    assert (ours, dfc) == ("0.850 ± 0.071 (0.815)", "0.800 [1 of 2] (0.825) ▼")


def test_the_results_page_is_what_the_committed_results_give():
    results = runner.read_results(ROOT / "benchmarks" / "results" / "papers.json")
    page = (ROOT / "docs" / "papers" / "results.md").read_text(encoding="utf-8")
    assert all(f"<!-- begin {item} -->" in page for item in runner.ITEMS)
    assert pages.fill(page, results) == page
