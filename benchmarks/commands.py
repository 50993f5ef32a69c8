"""For `speed`: whole processes, start-up included, beside other processes."""

import functools
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks import census
from benchmarks.timing import Comparison, run_python

ROOT = Path(__file__).parents[1]
FIRST_RELEASE, LAST_RELEASE = "35ab765", "b584b7b"
TRIALS, TRIAL_STEPS = 16, 100

_PLAIN = "pandas, and k-means with 10 starts"
_SWEEP_CONFIG = f"""
from fairjax.experiments import searches, training

def get_config():
    config = training.default_config("reversed_digits", k=10)
    config.steps, config.data.split_seed = {TRIAL_STEPS}, 0
    return searches.with_sweep(config, grid={{"seed": range({TRIALS})}})
"""


def run_command(source: Path, cache: str, *arguments: str) -> float:
    """Seconds of the command, from the code in `source` and not from the working directory."""
    variables = {"PYTHONPATH": str(source), "FAIRJAX_CACHE_DIR": cache, "NUMBA_CACHE_DIR": cache}
    return run_python("-P", "-m", "fairjax.cli", *arguments, **variables).seconds


def unpack(release: str, folder: str) -> None:
    """A release's package. This needs the clone's history."""
    archive = subprocess.check_output(["git", "archive", release, "fairjax"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)


def in_turns(name: str, peer: str, *sides: Callable[[], float], turns: int) -> Comparison:
    """The medians, after a first turn that compiles."""
    first, *later = ([side() for side in sides] for _ in range(1 + turns))
    ours, theirs = np.median(later, axis=0)
    return Comparison(name, peer, ours, theirs, first[0] - ours)


def first_runs() -> Iterator[Comparison]:
    """Every run starts with an empty cache."""
    people = f"{ROOT}/examples/people.csv"
    with tempfile.TemporaryDirectory() as folder:

        def cold(source: Path, *arguments: str) -> float:
            own = tempfile.mkdtemp(dir=folder)
            return run_command(source, own, *arguments, f"--out={own}/out")

        def plain() -> float:
            return run_python("-c", census.KMEANS, people, "10", "4").seconds

        example = functools.partial(cold, ROOT, "cluster", people, "--k=4", "--sensitive=sex")
        ours, theirs = np.median([[example(), plain()] for _ in range(3)], axis=0)
        yield Comparison("the README's `cluster` example, first run", _PLAIN, ours, theirs)
        unpack(LAST_RELEASE, folder)
        demos = [[cold(source, "demo") for source in (ROOT, Path(folder))] for _ in range(3)]
        ours, theirs = np.median(demos, axis=0)
        yield Comparison("`fairjax demo`, first run", "the last release", ours, theirs)


def adult() -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as folder:
        census.read("Adult").to_csv(path := f"{folder}/adult.csv", index=False)

        def cluster(k: int) -> float:
            flags = f"--k={k}", "--sensitive=sex", f"--out={folder}/out", "--overwrite"
            return run_command(ROOT, folder, "cluster", path, *flags)

        def plain() -> float:
            return run_python("-c", census.KMEANS, path, "10", "10").seconds

        name = "`fairjax cluster` on Adult, k = 10"
        ten = in_turns(name, _PLAIN, functools.partial(cluster, 10), plain, turns=3)
        yield ten
        cold, warm = cluster(100), cluster(100)
        yield Comparison("the same, k = 100", "itself at k = 10", warm, ten.ours, cold - warm)


def start_up() -> Iterator[Comparison]:
    """Each side predicts with a model that it made itself."""
    people, segments = (f"{ROOT}/examples/{name}.csv" for name in ("people", "segments"))
    with tempfile.TemporaryDirectory() as folder:
        unpack(FIRST_RELEASE, folder)
        audits, predictions = [], []
        for source in (ROOT, Path(folder)):
            own = tempfile.mkdtemp(dir=folder)
            run = functools.partial(run_command, source, own)
            run("cluster", people, "--k=4", "--sensitive=sex", f"--out={own}/model")
            out = f"--out={own}/new.csv", "--overwrite"
            predictions.append(functools.partial(run, "predict", f"{own}/model", people, *out))
            flags = "--cluster=segment", "--sensitive=sex"
            audits.append(functools.partial(run, "audit", segments, *flags))
        for name, sides in (("predict", predictions), ("audit", audits)):
            yield in_turns(f"`fairjax {name}` on the example", "the first release", *sides, turns=5)


def sweep() -> Iterator[Comparison]:
    """Each side starts with no compiled code, and the launches share theirs."""
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "config.py")).write_text(_SWEEP_CONFIG)

        def launch(script: str, workdir: str, *changes: str) -> float:
            command = f"{ROOT}/launch/{script}.py", f"--config={config}"
            cache = {"FAIRJAX_CACHE_DIR": f"{folder}/{script}"}
            return run_python(*command, f"--workdir={folder}/{workdir}", *changes, **cache).seconds

        cold, warm = launch("sweep", "cold"), launch("sweep", "warm")
        alone = [launch("train", str(seed), f"--config.seed={seed}") for seed in range(TRIALS)]
    name, peer = f"a sweep of {TRIALS} trials of {TRIAL_STEPS} steps", f"{TRIALS} launches"
    yield Comparison(name, peer, warm, TRIALS * np.mean(alone[1:]), cold - warm)


MEASURES = (first_runs, adult, start_up, sweep)
