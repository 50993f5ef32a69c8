"""Pictures of every mode, depth and orientation, in folders and in tables of paths."""

import struct

import numpy as np
import pytest
from PIL import Image, ImageOps, features

from fairjax import fair, limits
from fairjax.datasets import user_files
from fairjax.errors import FairjaxWarning, InputError
from fairjax.images import sources
from fairjax.schema.declared import Declared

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
        rows = user_files.for_training(folder, Declared())
    assert rows.x.shape == (7, 48, 32, 3)
    assert "".join(rows.groups) == "aaabbbb"
    assert rows.labels[2] == "dog"
    assert rows.kept["file"][2] == "a/dog/alpha.png"
    assert np.abs(rows.x[:].mean(-1) - np.asarray(UPRIGHT)).mean((1, 2)).max() < 6
    assert sources.of_files([folder / "b/dog/scan.tif"]).shape == (1, 48, 32, 1)


def test_a_table_of_paths_starts_from_its_own_folder(folder):
    (folder / "list.csv").write_text("photo,sex\nb\\dog\\phone.jpg,f\na/cat/gray.png,m\n")
    rows = user_files.for_training(folder / "list.csv", Declared("Sex"))
    assert rows.x.shape == (2, 48, 32, 1) and rows.groups["sex"].tolist() == ["f", "m"]
    (folder / "a/cat/gray.png").unlink()
    with pytest.raises(InputError, match=r"line 3: there is no file 'a/cat/gray\.png'"):
        user_files.for_training(folder / "list.csv", Declared("sex"))


def test_bad_folders(folder, monkeypatch):
    assert user_files.for_training(folder / "a" / "cat", Declared()).groups is None
    path = folder / "a/dog/alpha.png"
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=r"alpha\.png can't be read"):
        user_files.for_training(folder, Declared()).x[:]
    monkeypatch.setitem(limits.LIMITS, "pixels", 5000)
    with pytest.raises(InputError, match=r"large\.JPG has 614,400 pixels"):
        user_files.for_training(folder, Declared())
    UPRIGHT.save(folder / "a" / "stray.png")
    with pytest.raises(InputError, match="different depths"):
        user_files.for_training(folder, Declared())


@pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")
@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("float32", 0, 1), ("float32", -900, 3e4), ("uint16", 0, 4095), ("int32", -1000, 1000)],
)
def test_deep_pictures_keep_their_contrast_and_their_scale(run, tmp_path, dtype, low, high):
    ramp = np.tile(np.linspace(0, 1, 16), (16, 1))
    for name, top in {"a/0": 1, "a/1": 0.5, "b/2": 1, "b/3": 0.5}.items():
        path = tmp_path / "set" / f"{name}.tif"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((low + (high - low) * top * ramp).astype(dtype)).save(path)
    x = user_files.for_training(tmp_path / "set", Declared()).x[:]
    np.testing.assert_allclose(x[:2, ..., 0], [255 * ramp, 127.5 * ramp], atol=1.5)

    run("cluster", tmp_path / "set", "--k", 2, "--method", "kmeans", "--out", tmp_path / "out")
    (tmp_path / "set" / "a" / "0.tif").unlink()
    alone = user_files.for_model(tmp_path / "set" / "a", fair.load(tmp_path / "out"), Declared())[0]
    np.testing.assert_array_equal(alone.x[:][0], x[1])


def test_formats_are_read_or_named(tmp_path):
    (tmp_path / "a").mkdir()
    UPRIGHT.save(tmp_path / "a" / "0.jfif")
    UPRIGHT.save(tmp_path / "a" / "1.tif", save_all=True, append_images=[UPRIGHT])
    has_avif = bool(features.check("avif"))
    if has_avif:
        UPRIGHT.save(tmp_path / "a" / "2.avif")
    (tmp_path / "a" / "3.HEIC").write_bytes(b"\0\0\0\x1cftypheic" + bytes(99))
    with pytest.warns(FairjaxWarning) as notes:
        assert len(user_files.for_training(tmp_path, Declared()).x[:]) == 2 + has_avif
    messages = " ".join(str(note.message) for note in notes)
    assert "1 in HEIC" in messages and "first frame or page was read of '1.tif'" in messages
    (tmp_path / "a" / "3.HEIC").rename(tmp_path / "a" / "3.jpg")
    with pytest.raises(InputError, match=r"3\.jpg is HEIC"):
        user_files.for_training(tmp_path, Declared())


@pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")
def test_a_deep_tiff_in_which_white_is_zero(tmp_path):
    ramp = np.linspace(0, 65535, 64).astype(np.uint16).reshape(8, 8)
    Image.fromarray(ramp).save(tmp_path / "a.tif")
    content = (tmp_path / "a.tif").read_bytes()
    black_is_zero = struct.pack("<HHII", 262, 3, 1, 1)
    (tmp_path / "a.tif").write_bytes(content.replace(black_is_zero, black_is_zero[:-4] + bytes(4)))
    pixels = sources.of_files([tmp_path / "a.tif"])[:1]
    assert (pixels[0, 0, 0, 0], pixels[0, -1, -1, 0]) == (255, 0)
