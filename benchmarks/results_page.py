"""Brings docs/papers/ up to date with a run of launch/reproduce.py.

    python -m benchmarks.results_page runs/reproduce/results.json

The page's own words stay. Its tables, its pictures and the results file are replaced.
"""

from pathlib import Path

from absl import app

from fairjax.experiments.reproduction import pages, runner

FOLDER = Path(__file__).parents[1] / "docs" / "papers"


def main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise app.UsageError("Name one results.json.")
    results = runner.read_results(argv[1])
    if missing := [item for item in runner.ITEMS if item not in results["items"]]:
        raise SystemExit(f"{argv[1]} lacks {', '.join(missing)}. Finish the run first.")
    pages.write(results, FOLDER, (FOLDER / "results.md").read_text(encoding="utf-8"))


if __name__ == "__main__":
    app.run(main)
