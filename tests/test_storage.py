from pathlib import Path

import pytest

from fairjax import storage
from fairjax.errors import InputError


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def write(folder, **files):
    with storage.staged(folder) as stage:
        for name, text in files.items():
            (stage / name).write_text(text)


def test_results_replace_their_namesakes_and_nothing_else(tmp_path):
    write(tmp_path / "a" / "b", kept="mine", result="old")
    write(tmp_path / "a" / "b", result="new")
    assert contents(tmp_path / "a" / "b") == {"kept": "mine", "result": "new"}


def test_a_failed_block_leaves_nothing(tmp_path):
    with pytest.raises(RuntimeError), storage.staged(tmp_path / "a" / "b") as stage:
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


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": "thing", "format_version": 2}', "Upgrade"),
        ('{"format": "other", "format_version": 1}', "does not describe"),
        ("[]", "does not describe"),
        ('{"format": "thi', "Can't read"),
    ],
)
def test_foreign_and_future_files_are_refused(tmp_path, text, message):
    (tmp_path / "file.json").write_text(text)
    with pytest.raises(InputError, match=message):
        storage.read_versioned_json(tmp_path / "file.json", "thing", 1)
