import pytest

from fairjax._runtime import storage
from fairjax.errors import InputError


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": "fairjax tree", "format_version": 2}', "Upgrade"),
        ('{"format": "other", "format_version": 1}', "does not describe"),
        ("[]", "does not describe"),
        ('{"format": "thi', "Can't read"),
    ],
)
def test_foreign_and_future_files_are_refused(tmp_path, text, message):
    (tmp_path / "file.json").write_text(text)
    with pytest.raises(InputError, match=message):
        storage.read_document(tmp_path / "file.json", "tree")
