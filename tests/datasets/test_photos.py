import io
import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image

from fairjax.datasets import image_sets
from fairjax.errors import InputError

LISTING = (
    "lfw_5590\\A_B_0001.jpg"
    + " 1.5" * 10
    + " 1 2 1 3\r\n net_7876\\2 b.jpg"
    + " 9" * 10
    + " 2 1 2 3\r\n "
)


def jpeg(gray, size=(40, 40)):
    file = io.BytesIO()
    Image.new("RGB", size, (gray,) * 3).save(file, "JPEG")
    return file.getvalue()


@pytest.fixture
def raw(tmp_path, monkeypatch):
    """Both sets in the publishers' layouts, each under a top folder, with stray files."""
    files = {
        "office31/Original/amazon/images/mug/frame_0001.jpg": jpeg(10),
        "office31/Original/amazon/images/pen/frame_0001.jpg": jpeg(50),
        "office31/Original/amazon/images/pen/._frame_0001.jpg": b"resource fork",
        "office31/Original/dslr/images/mug/frame_0001.jpg": jpeg(90),
        "office31/Original/webcam/images/mug/frame_0001.jpg": jpeg(130, (90, 60)),
        "office31/Original/webcam/images/pen/frame_0001.jpg": jpeg(170),
        "mtfl/A/training.txt": b"a list without its pictures",
        "mtfl/MTFL/training.txt": LISTING.encode(),
        "mtfl/MTFL/lfw_5590/A_B_0001.jpg": jpeg(10),
        "mtfl/MTFL/net_7876/2 b.jpg": jpeg(50),
        "mtfl/MTFL/AFLW/test.jpg": jpeg(90),
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    monkeypatch.setenv("FAIRJAX_RAW_DIR", str(tmp_path))
    return tmp_path


def pack(folder, kind, keep=False):
    archive = shutil.make_archive(folder.parent / "packed", kind, folder)
    if not keep:
        shutil.rmtree(folder)
        folder.mkdir()
    return folder / shutil.move(archive, folder)


@pytest.mark.parametrize(
    ("kind", "keep"), [(None, True), ("zip", False), ("gztar", False), ("tar", True)]
)
def test_the_original_layouts_read_packed_or_not(raw, kind, keep):
    for name in ("office31", "mtfl") if kind else ():
        pack(raw / name, kind, keep)
    office = image_sets.load("office31")
    faces = image_sets.load("mtfl")
    assert office.x.shape == (4, 40, 40, 3)
    assert [*zip(office.x[:, 0, 0, 0], office.groups, office.labels, strict=True)] == [
        (10, "amazon", "mug"), (50, "amazon", "pen"),
        (130, "webcam", "mug"), (170, "webcam", "pen"),
    ]  # fmt: skip
    assert [*zip(faces.x[:, 0, 0, 0], faces.groups, faces.labels, strict=True)] == [
        (10, "glasses", "male"), (50, "no glasses", "female"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        (
            "office31/Original/webcam/images/pen/frame_0001.jpg",
            None,
            "no webcam pictures of pen. Put",
        ),
        (
            "office31/Original/amazon/images/mug/frame_0001.jpg",
            jpeg(1)[:-9],
            "mug/frame_0001.jpg can't",
        ),
        ("mtfl/MTFL/net_7876/2 b.jpg", None, "Line 2 .* is missing. Put MTFL"),
        ("mtfl/MTFL/training.txt", LISTING[:-9].encode(), "Line 2 .* is cut off"),
        ("mtfl/MTFL/training.txt", None, "no training.txt with pictures"),
    ],
    ids=range(5),
)
def test_missing_or_damaged_files_are_named(raw, path, content, message):
    (raw / path).unlink()
    if content:
        (raw / path).write_bytes(content)
    with pytest.raises(InputError, match=message):
        image_sets.load(path.split("/")[0])


def test_an_archive_cut_between_two_members_is_noticed(raw):
    archive = pack(raw / "office31", "tar")
    with tarfile.open(archive) as members:
        last = members.getmembers()[-1].offset
    archive.write_bytes(archive.read_bytes()[:last])
    with pytest.raises(InputError, match=r"packed\.tar is cut off"):
        image_sets.load("office31")


def test_without_the_files_it_says_what_to_put_where(monkeypatch):
    monkeypatch.delenv("FAIRJAX_RAW_DIR", raising=False)
    with pytest.raises(InputError, match=r"Put Office-31 .* in \$FAIRJAX_RAW_DIR/office31"):
        image_sets.load("office31")


def test_the_real_office31_has_its_published_counts(raw_dir):
    office = image_sets.office31()
    assert np.unique(office.groups, return_counts=True)[1].tolist() == [2817, 795]
    assert len(set(office.labels)) == 31
