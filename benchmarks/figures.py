"""Measures every figure in the manual again, and writes its tables there.

    python -m benchmarks.figures --workdir=runs/figures [--only=balance,papers,table1]

It takes five to ten hours on two cores. Started again with the same workdir, it keeps the sections
and the training runs that have finished. Only tables change, so read the words around them after.
`papers` stands for every table and figure of the papers' page, and each can be named alone.
"""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from absl import app, flags

from benchmarks import timing
from fairjax._runtime import folders
from fairjax.experiments.reproduction import pages, runner

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "results.md"
PAPERS = "papers"
PAPERS_RESULTS = ROOT / "benchmarks" / "results" / "papers.json"


class Section(NamedTuple):
    """A benchmark whose nth table goes after a page's `<!-- begin NAME_n -->`."""

    command: str
    is_timed: bool = False


SECTIONS = {
    "fair": Section("fair_results --workdir={workdir}/fair"),
    **{
        name: Section(f"pictures {name} --workdir={{workdir}}/pictures")
        for name in ("groups", "photographs", "end_to_end", "streamed")
    },
    "signal": Section("streaming signal"),
    "loading": Section("streaming loading", is_timed=True),
    "memory": Section("streaming memory"),
    "tables": Section("tables --only=fairness,choices"),
    "people": Section("kinds --folder=people"),
    "kinds": Section("kinds"),
    "untuned": Section("untuned"),
    "topics": Section("topics fair"),
    "embeddings": Section("topics embeddings"),
    "private_topics": Section("topics private"),
    "text_speed": Section("topics speed", is_timed=True),
    "ablation": Section("mixture ablation"),
    "verdicts": Section("mixture verdicts"),
    "mixture_speed": Section("mixture speed", is_timed=True),
    "segments": Section("segments"),
    "releases": Section("releases"),
    "scale": Section("tables --only=scale,growth", is_timed=True),
    "prediction": Section("tables --only=prediction", is_timed=True),
    "balance": Section("balance --splits=6"),
    "audits": Section("audits", is_timed=True),
    "review": Section("decisions review"),
    "outcomes": Section("decisions outcomes"),
    "trees": Section("tree_quality"),
    **{
        name: Section(f"units {name}")
        for name in ("real", "held_out", "classes", "baskets", "kernels")
    },
    "large_units": Section("units large", is_timed=True),
    "large_trees": Section("tree_speed", is_timed=True),
    "speed": Section("speed", is_timed=True),
    "reading": Section("reading", is_timed=True),
}


def measure(name: str, workdir: Path) -> str:
    """Runs a section and returns its tables, unless the workdir has them already."""
    path = workdir / f"{name}.md"
    if not path.exists():
        section = SECTIONS[name]
        module, *rest = (word.format(workdir=workdir) for word in section.command.split())
        command = [sys.executable, "-m", f"benchmarks.{module}", *rest]
        text = subprocess.check_output(command, cwd=ROOT, encoding="utf-8").strip()
        _write(path, f"{text}\n\nMachine: {timing.machine()}." if section.is_timed else text)
    return path.read_text(encoding="utf-8")


def filled(page: str, name: str, output: str) -> str:
    """The page with a section's tables in their places. Words after a table stay with it."""
    for number, table in enumerate(re.split(r"\n\n(?=\|)", output.strip()), 1):
        place = re.compile(rf"(?<=<!-- begin {name}_{number} -->\n).*?(?=<!-- end -->)", re.DOTALL)
        if not place.search(page):
            raise SystemExit(f"The page lacks <!-- begin {name}_{number} -->. Add it, and rerun.")
        compact = re.sub(r"-{4,}", "---", re.sub(" +", " ", table)) + "\n"
        page = place.sub(compact.replace("\\", r"\\"), page, count=1)
    return page


def papers(items: list[str], workdir: Path) -> None:
    """Reproduces some of the papers' tables and pictures, and stores the results behind them."""
    script = ROOT / "launch" / "reproduce.py"
    folder = ROOT / "docs" / PAPERS
    timing.run_python(str(script), f"--workdir={workdir}", f"--only={','.join(items)}")
    old, new = map(runner.read_results, (PAPERS_RESULTS, workdir / "results.json"))
    new["items"] = old["items"] | new["items"]  # Its totals stay those of this workdir alone.
    pages.write(new, folder, (folder / "results.md").read_text(encoding="utf-8"))
    _write(PAPERS_RESULTS, by_rows(new) + "\n")


def by_rows(value: Any, depth: int = 0) -> str:
    """JSON with a line for each row of a table, and for each graph."""
    inner = "\n" + " " * (depth + 1)
    if isinstance(value, dict) and value and depth < 4:
        rows = (
            f"{json.dumps(name)}: {by_rows(member, depth + 1)}" for name, member in value.items()
        )
        return "{" + inner + f",{inner}".join(rows) + "}"
    if isinstance(value, list) and depth < 3:
        return "[" + inner + f",{inner}".join(map(json.dumps, value)) + "]"
    return json.dumps(value)


def _write(path: Path, text: str) -> None:
    with folders.staged_file(path) as part:
        part.write_text(text, encoding="utf-8")


def main(_: list[str]) -> None:
    workdir = Path(flags.FLAGS.workdir).resolve()
    names = flags.FLAGS.only
    if unknown := {*names} - {*SECTIONS, PAPERS, *runner.ITEMS}:
        raise app.UsageError(f"There is no section {min(unknown)}. See --help.")
    workdir.mkdir(parents=True, exist_ok=True)
    for name in filter(SECTIONS.__contains__, names):
        print(f"Section {name}", file=sys.stderr)
        output = measure(name, workdir)
        _write(PAGE, filled(PAGE.read_text(encoding="utf-8"), name, output))
    if items := [item for item in runner.ITEMS if item in names or PAPERS in names]:
        papers(items, workdir / PAPERS)


if __name__ == "__main__":
    flags.DEFINE_string("workdir", "runs/figures", "Keeps what has finished.")
    flags.DEFINE_list("only", [*SECTIONS, PAPERS], f"The sections, or of {runner.ITEMS}.")
    app.run(main)
