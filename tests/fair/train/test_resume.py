import json
import shutil
import signal

import jax
import numpy as np
import pytest

from fairjax import fair
from fairjax._runtime import workdirs
from fairjax.errors import FairjaxError, FairjaxWarning, InputError
from fairjax.fair.train import checkpoints

pytestmark = pytest.mark.long

KEY = jax.random.key(0)


class Crash(Exception):
    pass


def crash():
    raise Crash


def at_step(step, act):
    return lambda record: record["step"] == step and act()


def steps_in(workdir):
    return sorted(int(path.name) for path in (workdir / "checkpoints").iterdir())


def assert_identical(first, second):
    jax.tree.map(
        np.testing.assert_array_equal, *((m.variables, m.centers) for m in (first, second))
    )


@pytest.fixture
def fit(blobs, quick, tmp_path):
    def fit(log=None, x=blobs[0], key=KEY, **changes):
        return fair.fit(key, x, blobs[1], quick | changes, log=log, workdir=tmp_path)

    return fit


@pytest.fixture
def half_done(fit, tmp_path):
    with pytest.raises(Crash):
        fit(at_step(40, crash))
    assert steps_in(tmp_path) == [12, 24, 36]
    return tmp_path / "checkpoints"


@pytest.mark.parametrize("changes", [{"encoder": "mlp"}, {"method": "dfc"}], ids=str)
def test_a_crash_in_each_phase_changes_no_bit_and_no_record(fit, blobs, quick, changes):
    expected, records = [], []
    alone = fair.fit(KEY, *blobs[:2], quick | changes, log=expected.append)
    for step in (20, 40, 80, 100):
        with pytest.raises(Crash):
            fit(at_step(step, crash), **changes)
    assert_identical(fit(records.append, **changes), alone)
    assert records == expected


@pytest.mark.quick
@pytest.mark.parametrize(
    ("number", "stop"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_saves_first(fit, blob_model, tmp_path, number, stop, request):
    handler = signal.getsignal(number)
    with pytest.raises(stop), pytest.warns(FairjaxWarning, match="Saved step 20 of 120"):
        fit(at_step(20, lambda: signal.raise_signal(number)))
    assert steps_in(tmp_path) == [12, 20] and signal.getsignal(number) is handler
    request.getfixturevalue("must_resume")
    assert_identical(fit(), blob_model)


@pytest.mark.parametrize("damage", ["arrays", "description", "swapped"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(fit, half_done, blob_model, damage):
    description = (half_done / "36" / "checkpoint.json").read_text()
    if damage == "arrays":
        for path in (half_done / "36").rglob("d/*"):
            path.write_bytes(path.read_bytes()[:100])
    if damage == "swapped":
        shutil.rmtree(half_done / "36")
        shutil.copytree(half_done / "24", half_done / "36")
    (half_done / "36" / "checkpoint.json").write_text(
        description[: 9 if damage == "description" else None]
    )
    with pytest.warns(FairjaxWarning, match="36 is damaged"):
        assert_identical(fit(), blob_model)


def test_a_checkpoint_from_a_later_release_is_refused_and_kept(fit, half_done):
    path = half_done / "36" / "checkpoint.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade fairjax"):
        fit()
    assert steps_in(half_done.parent) == [12, 24, 36]


# Orbax leaves a callback behind when a write fails.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("found_by", ["the probe", "orbax"])
def test_a_full_disk_leaves_the_last_checkpoint_usable(
    fit, half_done, blob_model, files_in, found_by, monkeypatch
):
    resource = pytest.importorskip("resource")
    if found_by == "orbax":
        monkeypatch.setattr(checkpoints, "_check_room", lambda *_: None)
    before, limits = files_in(half_done), resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.raises(FairjaxError, match=r"Can't save step 48.*go on from step 36"):
            fit(at_step(40, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8000, limits[1]))))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert before.items() <= files_in(half_done).items()
    assert_identical(fit(), blob_model)
    assert steps_in(half_done.parent) == [96, 108, 120]


def test_a_changed_config_key_or_data_set_is_refused(fit, half_done, blobs, files_in):
    before, nudged = files_in(half_done.parent), blobs[0].copy()
    nudged[7, 0] += 0.5
    for change, difference in [
        ({"sinkhorn_weight": 2.0}, r"config\.sinkhorn_weight was 0\.5, and is now 2\.0"),
        ({"key": jax.random.key(1)}, r"key was \[0, 0\]"),
        ({"x": nudged}, "checksum of the rows was"),
        ({"x": blobs[0][:, :3]}, r"shape was \[240, 4\], and is now \[240, 3\]"),
    ]:
        with pytest.raises(InputError, match=difference):
            fit(**change)
    assert files_in(half_done.parent) == before


def test_new_library_versions_are_noted_and_recorded(fit, half_done):
    path = half_done.parent / "run.json"
    path.write_text(path.read_text().replace(f'"{jax.__version__}"', '"0.1"', 1))
    with pytest.warns(FairjaxWarning, match="may round differently: versions.jax was 0.1"):
        fit()
    assert json.loads(path.read_text())["earlier_set_ups"][0]["versions"]["jax"] == "0.1"


def test_a_workdir_takes_one_process_and_spares_other_files(tmp_path):
    with workdirs.claim(tmp_path, {"a": 1}, {}):
        with pytest.raises(InputError, match="Another process"), workdirs.claim(tmp_path, {}, {}):
            pass
        (tmp_path / "checkpoints" / "1").mkdir(parents=True)
        (tmp_path / "notes.txt").write_text("mine")
    with workdirs.claim(tmp_path, {"a": 2}, {}, overwrite=True):
        assert {path.name for path in tmp_path.glob("[!.]*")} == {
            "config.json",
            "run.json",
            "notes.txt",
        }
    (tmp_path / "run.json").unlink()
    with pytest.raises(InputError, match="already holds"), workdirs.claim(tmp_path, {}, {}):
        pass
