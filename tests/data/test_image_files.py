import numpy as np
import pytest
from PIL import Image, ImageOps

from fairjax import limits
from fairjax.data import image_files, user_files
from fairjax.errors import FairjaxWarning, InputError

UPRIGHT = Image.fromarray(
    np.kron([[0, 255], [255, 255], [255, 255]], np.ones((16, 16))).astype(np.uint8)
)


@pytest.fixture
def folder(tmp_path):
    """One picture, black in its top left corner, stored in seven ways."""
    turned = Image.Exif()
    turned[0x0112] = 6
    sideways = UPRIGHT.transpose(Image.Transpose.ROTATE_90)
    ink = Image.merge("RGBA", [Image.new("L", UPRIGHT.size)] * 3 + [ImageOps.invert(UPRIGHT)])
    for name, image, options in [
        ("a/cat/gray.png", UPRIGHT, {}),
        ("a/cat/large.JPG", UPRIGHT.resize((640, 960), 0).convert("CMYK"), {}),
        ("a/dog/alpha.png", ink, {}),
        ("b/cat/deep.png", Image.fromarray(np.asarray(UPRIGHT).astype(np.uint16) * 257), {}),
        ("b/dog/=palette.gif", UPRIGHT.convert("P"), {}),
        ("b/dog/phone.jpg", sideways, {"exif": turned}),
        ("b/dog/scan.tif", sideways, {"exif": turned}),
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(tmp_path / name, **options)
    (tmp_path / "a" / ".DS_Store").write_text("")
    return tmp_path


@pytest.mark.quick
def test_every_kind_of_picture_comes_out_upright_and_alike(folder):
    (folder / "notes.txt").write_text("")
    with pytest.warns(FairjaxWarning, match="skipped 1 file.*notes.txt"):
        rows = user_files.for_training(folder)
    assert rows.x.shape == (7, 48, 32, 3)
    assert ("".join(rows.groups), rows.labels[2], rows.files[2]) == (
        "aaabbbb",
        "dog",
        "a/dog/alpha.png",
    )
    assert np.abs(rows.x[:].mean(-1) - np.asarray(UPRIGHT)).mean((1, 2)).max() < 6
    assert image_files.open_pictures([folder / "b/dog/scan.tif"]).shape == (1, 48, 32, 1)


def test_a_table_of_paths_starts_from_its_own_folder(folder):
    (folder / "list.csv").write_text("photo,sex\nb\\dog\\phone.jpg,f\na/cat/gray.png,m\n")
    rows = user_files.for_training(folder / "list.csv", sensitive="Sex")
    assert rows.x.shape == (2, 48, 32, 1) and rows.groups["sex"].tolist() == ["f", "m"]
    (folder / "a/cat/gray.png").unlink()
    with pytest.raises(InputError, match=r"line 3: there is no file 'a/cat/gray\.png'"):
        user_files.for_training(folder / "list.csv", sensitive="sex")


def test_bad_folders(folder, monkeypatch):
    with pytest.raises(InputError, match="have no groups"):
        user_files.for_training(folder / "a" / "cat")
    path = folder / "a/dog/alpha.png"
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=r"alpha\.png can't be read"):
        user_files.for_training(folder).x[:]
    monkeypatch.setitem(limits.LIMITS, "pixels", 5000)
    with pytest.raises(InputError, match=r"large\.JPG has 614,400 pixels"):
        user_files.for_training(folder)
    UPRIGHT.save(folder / "a" / "stray.png")
    with pytest.raises(InputError, match="different depths"):
        user_files.for_training(folder)
