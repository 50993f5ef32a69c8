import os
import shutil
from pathlib import Path

import pytest

from fairjax._runtime import folders


def contents(folder):
    return {
        path.name: path.read_text() for path in folder.iterdir() if path.name != ".fairjax.lock"
    }


def write(folder, **files):
    with folders.staged(folder) as stage:
        for name, text in files.items():
            (stage / name).write_text(text)


def test_results_replace_their_namesakes_and_nothing_else(tmp_path):
    write(tmp_path / "a" / "b", kept="mine", result="old")
    write(tmp_path / "a" / "b", result="new")
    assert contents(tmp_path / "a" / "b") == {"kept": "mine", "result": "new"}


def test_a_failed_block_leaves_nothing(tmp_path):
    folder = tmp_path / "a" / "b"
    with pytest.raises(RuntimeError), folders.held(folder), folders.staged(folder) as stage:
        (stage / "half").write_text("half")
        raise RuntimeError
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("failing", range(4))
def test_a_failed_swap_restores_the_earlier_result(tmp_path, monkeypatch, failing):
    write(tmp_path, a="old", b="old")
    calls, rename = iter(range(100)), Path.rename

    def flaky(source, target):
        if next(calls) == failing:
            raise OSError("full")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", flaky)
    with pytest.raises(OSError, match="full"):
        write(tmp_path, a="new", b="new")
    assert contents(tmp_path) == {"a": "old", "b": "old"}


OLD = {"a": "old", "stale": "old", "privacy.json": "old", "kept": "mine"}
NEW = {"a": "new", "b": "new", "kept": "mine"}


def photograph_each_step(monkeypatch, folder, album):
    """Copies the folder before every change to the disk: what a kill there would leave."""
    busy = []

    def hooked(change):
        def call(*arguments, **options):
            if not busy:
                busy.append(True)
                shutil.copytree(folder, album / str(len([*album.glob("*")])))
                busy.clear()
            return change(*arguments, **options)

        return call

    for name in ("rename", "replace", "unlink", "rmdir", "mkdir"):
        monkeypatch.setattr(os, name, hooked(getattr(os, name)))


@pytest.mark.parametrize("sealed", [True, False])
def test_after_a_kill_at_any_step_the_next_reader_finds_one_whole_result(tmp_path, sealed):
    folder, new = tmp_path / "out", NEW | ({"privacy.json": "new"} if sealed else {})
    write(folder, **OLD)
    with pytest.MonkeyPatch.context() as patch:
        photograph_each_step(patch, folder, tmp_path / "first")
        with folders.staged(folder, ["stale", "privacy.json"], unseal=not sealed) as stage:
            for name in new.keys() - {"kept"}:
                (stage / name).write_text("new")

    for left in sorted((tmp_path / "first").iterdir()):
        with pytest.MonkeyPatch.context() as patch:  # The one who tidies may be killed as well.
            photograph_each_step(
                patch, copy := shutil.copytree(left, tmp_path / "copy"), tmp_path / "second"
            )
            folders.restore(copy)
        shutil.rmtree(copy)

    found = []
    for left in [*tmp_path.glob("first/*"), *tmp_path.glob("second/*")]:
        if (left / "privacy.json").exists():  # Nothing of the other kind lies under a seal.
            seal = (left / "privacy.json").read_text()
            other = {"new": "old", "old": "none" if sealed else "new"}[seal]
            assert other not in [p.read_text() for p in left.rglob("*") if p.is_file()]
        folders.restore(left)
        found.append(contents(left))
    assert OLD in found and new in found and all(result in (OLD, new) for result in found)


def test_a_swap_that_the_first_release_left_half_done_is_finished(tmp_path):
    write(tmp_path / ".fairjax-x" / "old", a="old")
    write(tmp_path / ".fairjax-x" / "new", a="new", b="new")
    (tmp_path / "b").write_text("old")
    with folders.held(tmp_path):
        assert contents(tmp_path) == {"a": "new", "b": "new"}


def test_a_reader_leaves_a_running_command_alone(tmp_path):
    with folders.held(tmp_path), folders.staged(tmp_path) as stage:
        (stage / "a").write_text("new")
        folders.restore(tmp_path)
    assert contents(tmp_path) == {"a": "new"}
