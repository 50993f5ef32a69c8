"""The measures of `speed` that time whole processes, start-up included."""

import functools
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks import census
from benchmarks.timing import Comparison, run_python

ROOT = Path(__file__).parents[1]
FIRST_RELEASE = "35ab765"
LAST_RELEASE = "2978d10"
TRIALS = 16
TRIAL_STEPS = 100

_PLAIN = "pandas, and k-means with 10 starts"
_SWEEP_CONFIG = f"""
from fairjax.experiments import searches, training

def get_config():
    config = training.default_config("reversed_digits", k=10)
    config.steps, config.data.split_seed = {TRIAL_STEPS}, 0
    return searches.with_sweep(config, grid={{"seed": range({TRIALS})}})
"""


def run_command(source: Path, cache: str, *arguments: str) -> float:
    """Times a fairjax command from the code in `source`, and not in the working directory."""
    variables = {"PYTHONPATH": str(source), "FAIRJAX_CACHE_DIR": cache, "NUMBA_CACHE_DIR": cache}
    return run_python("-P", "-m", "fairjax.cli", *arguments, **variables).seconds


def unpack(release: str, folder: str) -> None:
    """Extracts a release's package into a folder. This needs the clone's history."""
    archive = subprocess.check_output(["git", "archive", release, "fairjax"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)


def in_turns(name: str, peer: str, *sides: Callable[[], float], turns: int) -> Comparison:
    """Compares the median times of our side and the peer's, after a first turn that compiles."""
    first, *later = ([side() for side in sides] for _ in range(1 + turns))
    our_seconds, peer_seconds = np.median(later, axis=0)
    return Comparison(name, peer, our_seconds, peer_seconds, first[0] - our_seconds)


def first_runs() -> Iterator[Comparison]:
    """Times the README's example and the demo, each time with an empty cache."""
    people = f"{ROOT}/examples/people.csv"
    with tempfile.TemporaryDirectory() as folder:

        def cold(source: Path, *arguments: str) -> float:
            scratch = tempfile.mkdtemp(dir=folder)
            return run_command(source, scratch, *arguments, f"--out={scratch}/out")

        def plain() -> float:
            return run_python("-c", census.KMEANS, people, "10", "4").seconds

        example = functools.partial(cold, ROOT, "cluster", people, "--k=4", "--sensitive=sex")
        our_seconds, peer_seconds = np.median([[example(), plain()] for _ in range(3)], axis=0)
        yield Comparison(
            "the README's `cluster` example, first run", _PLAIN, our_seconds, peer_seconds
        )
        unpack(LAST_RELEASE, folder)
        demos = [[cold(source, "demo") for source in (ROOT, Path(folder))] for _ in range(3)]
        our_seconds, peer_seconds = np.median(demos, axis=0)
        yield Comparison("`fairjax demo`, first run", "the last release", our_seconds, peer_seconds)


def adult() -> Iterator[Comparison]:
    """Times `fairjax cluster` on Adult beside plain k-means, and at ten times the k."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/adult.csv"
        census.read("Adult").to_csv(path, index=False)

        def cluster(k: int) -> float:
            flags = f"--k={k}", "--sensitive=sex", f"--out={folder}/out", "--overwrite"
            return run_command(ROOT, folder, "cluster", path, *flags)

        def plain() -> float:
            return run_python("-c", census.KMEANS, path, "10", "10").seconds

        name = "`fairjax cluster` on Adult, k = 10"
        ten_clusters = in_turns(name, _PLAIN, functools.partial(cluster, 10), plain, turns=3)
        yield ten_clusters
        cold = cluster(100)
        warm = cluster(100)
        yield Comparison(
            "the same, k = 100", "itself at k = 10", warm, ten_clusters.our_seconds, cold - warm
        )


def start_up() -> Iterator[Comparison]:
    """Times `predict` and `audit` beside the first release, each with a model that it made."""
    people, segments = (f"{ROOT}/examples/{name}.csv" for name in ("people", "segments"))
    with tempfile.TemporaryDirectory() as folder:
        unpack(FIRST_RELEASE, folder)
        audits = []
        predictions = []
        for source in (ROOT, Path(folder)):
            scratch = tempfile.mkdtemp(dir=folder)
            run = functools.partial(run_command, source, scratch)
            run("cluster", people, "--k=4", "--sensitive=sex", f"--out={scratch}/model")
            out = f"--out={scratch}/new.csv", "--overwrite"
            predictions.append(functools.partial(run, "predict", f"{scratch}/model", people, *out))
            flags = "--cluster=segment", "--sensitive=sex"
            audits.append(functools.partial(run, "audit", segments, *flags))
        for name, sides in (("predict", predictions), ("audit", audits)):
            yield in_turns(f"`fairjax {name}` on the example", "the first release", *sides, turns=5)


def sweep() -> Iterator[Comparison]:
    """Times a vmapped sweep beside one launch for each trial, which share compiled code."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.py")
        config.write_text(_SWEEP_CONFIG)

        def launch(script: str, workdir: str, *changes: str) -> float:
            command = f"{ROOT}/launch/{script}.py", f"--config={config}"
            cache = {"FAIRJAX_CACHE_DIR": f"{folder}/{script}"}
            return run_python(*command, f"--workdir={folder}/{workdir}", *changes, **cache).seconds

        cold = launch("sweep", "cold")
        warm = launch("sweep", "warm")
        alone = [launch("train", str(seed), f"--config.seed={seed}") for seed in range(TRIALS)]
    name = f"a sweep of {TRIALS} trials of {TRIAL_STEPS} steps"
    peer = f"{TRIALS} launches"
    yield Comparison(name, peer, warm, TRIALS * np.mean(alone[1:]), cold - warm)


MEASURES = (first_runs, adult, start_up, sweep)
