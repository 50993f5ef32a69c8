"""MNIST, USPS, Office-31 and MTFL as their publishers distribute them, packed or not."""

import gzip
import math
import zlib
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.request import urlopen

import numpy as np

from fairjax._runtime import folders, storage
from fairjax.datasets.dataset import Dataset, raw_folder
from fairjax.errors import InputError
from fairjax.io import image_files, pictures

_URLS = {
    "mnist": "https://storage.googleapis.com/cvdf-datasets/mnist/",
    "usps": "https://web.stanford.edu/~hastie/ElemStatLearn/datasets/",
}
_TIMEOUT = 10  # Seconds for a server to answer.

_OFFICE_DOMAINS = ("amazon", "webcam")
_OFFICE_REMEDY = (
    "Put Office-31 (Saenko et al., 2010) in $FAIRJAX_RAW_DIR/office31: its archive, or its folders "
    "amazon/images/CLASS/ and webcam/images/CLASS/."
)
_MTFL_REMEDY = (
    "Put MTFL (Zhang et al., 2014) in $FAIRJAX_RAW_DIR/mtfl: its archive, or its training.txt with "
    "the folders lfw_5590/ and net_7876/."
)

_MTFL_FIELDS = 14  # After the path: ten landmark coordinates, gender, smile, glasses and pose.
_GENDERS, _GLASSES = {"1": "male", "2": "female"}, {"1": "glasses", "2": "no glasses"}


def mnist() -> tuple[np.ndarray, np.ndarray]:
    """[n, 28, 28] uint8 training images and [n] digits (LeCun, Cortes and Burges)."""
    images_path, labels_path = _files(
        "mnist", "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"
    )
    images, labels = _read_idx(images_path, rank=3), _read_idx(labels_path, rank=1)
    if images.shape != (len(labels), 28, 28) or labels.max(initial=0) > 9:
        raise _damaged(images_path, f"its images don't go with the digits of {labels_path.name}")
    return images, labels.astype(np.int64)


def usps() -> tuple[np.ndarray, np.ndarray]:
    """[n, 16, 16] uint8 training images and [n] digits (Hull, 1994)."""
    (path,) = _files("usps", "zip.train.gz")
    content = _read(path)
    if not content.endswith(b"\n"):
        raise _damaged(path, "it ends in the middle of a line")
    try:
        table = np.loadtxt(content.decode("ascii").splitlines(), ndmin=2)
    except ValueError:
        raise _damaged(path, "its lines are not all 257 numbers") from None
    digits, pixels = table[:, 0], table[:, 1:]
    if pixels.shape[1] != 256 or not np.isin(digits, range(10)).all() or not abs(pixels).max() <= 1:
        raise _damaged(path, "its lines are not a digit and 256 values in [-1, 1]")
    images = np.round((pixels + 1) * 127.5).astype(np.uint8)
    return images.reshape(-1, 16, 16), digits.astype(np.int64)


def _files(name: str, *files: str) -> list[Path]:
    """Those under $FAIRJAX_RAW_DIR if it has the set, and else downloads in the cache."""
    remedy = f"Put {', '.join(files)} from {_URLS[name]} in $FAIRJAX_RAW_DIR/{name}."
    folder = raw_folder(name)
    if folder:
        paths = [folder / (f if (folder / f).is_file() else f.removesuffix(".gz")) for f in files]
        if not all(path.is_file() for path in paths):
            raise InputError(f"{folder} lacks a file. {remedy}")
        return paths
    paths = [storage.folder(name) / file for file in files]
    for path in (path for path in paths if not path.exists()):
        try:
            with urlopen(_URLS[name] + path.name, timeout=_TIMEOUT) as source:
                content = source.read()
        except (OSError, HTTPException) as error:
            raise InputError(f"Can't download {name} ({type(error).__name__}). {remedy}") from None
        with folders.staged_file(path) as part:
            part.write_bytes(content)
    return paths


def _read_idx(path: Path, rank: int) -> np.ndarray:
    content, start = _read(path), 4 + 4 * rank
    if len(content) < start or content[:4] != bytes([0, 0, 8, rank]):
        raise _damaged(path, "it has no IDX header")
    shape = np.frombuffer(content, ">u4", rank, 4).tolist()
    if len(content) - start != math.prod(shape):
        raise _damaged(path, f"it has {len(content) - start} bytes of {math.prod(shape)}")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def _read(path: Path) -> bytes:
    try:
        content = path.read_bytes()
        return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, zlib.error) as error:
        raise _damaged(path, str(error)) from None


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is cut off or damaged: {cause}. Replace it with a fresh copy.")


def office31() -> Dataset:
    """The Amazon and Webcam domains, as groups."""

    def place(path: PurePosixPath) -> tuple[str, ...] | None:
        *_, domain, label = "", "", *(part for part in path.parts[:-1] if part != "images")
        is_photo = domain in _OFFICE_DOMAINS and path.suffix.lower() in pictures.SUFFIXES
        return (domain, label, path.name) if is_photo else None

    folder = _folder("office31", _OFFICE_REMEDY)
    files = image_files.read_files(folder, lambda path: place(path) is not None)
    by_place = {found: path for path in files if (found := place(path))}
    classes = {label for _, label, _ in by_place}
    for domain in _OFFICE_DOMAINS:
        present = {label for group, label, _ in by_place if group == domain}
        if not present or present != classes:
            what = f" of {min(classes - present)}" if present else ""
            raise InputError(f"{folder} has no {domain} pictures{what}. {_OFFICE_REMEDY}")
    photos = sorted(by_place.items())
    return _stacked([(files[path], folder / path, *place[:2]) for place, path in photos])


def mtfl() -> Dataset:
    """The faces of training.txt, with glasses as the group and gender as the class."""
    folder = _folder("mtfl", _MTFL_REMEDY)
    files = image_files.read_files(
        folder, lambda path: path.name == "training.txt" or path.suffix.lower() in pictures.SUFFIXES
    )
    # A copy of the list may lie elsewhere too. The one that counts has its pictures beside it.
    homes = {path.parent.parent for path in files if path.name != "training.txt"}
    lists = (path for path in files if path.name == "training.txt" and path.parent in homes)
    listing = next(lists, None)
    if listing is None:
        raise InputError(f"{folder} has no training.txt with pictures beside it. {_MTFL_REMEDY}")

    photos = []
    for number, line in enumerate(files[listing].decode("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip():
            continue
        where = f"Line {number} of {folder / listing}"
        name, *fields = line.strip().rsplit(maxsplit=_MTFL_FIELDS)
        if len(fields) != _MTFL_FIELDS or fields[10] not in _GENDERS or fields[12] not in _GLASSES:
            raise InputError(f"{where} is cut off or damaged. Replace the file with a fresh copy.")
        path = listing.parent / name.replace("\\", "/")
        if path not in files:
            raise InputError(f"{where} names {name}, which is missing. {_MTFL_REMEDY}")
        photos.append((files[path], folder / path, _GLASSES[fields[12]], _GENDERS[fields[10]]))
    if not photos:
        raise InputError(f"{folder / listing} is empty. Replace it with a fresh copy.")
    return _stacked(photos)


def _folder(name: str, remedy: str) -> Path:
    if (folder := raw_folder(name)) is None:
        raise InputError(f"$FAIRJAX_RAW_DIR is unset, or has no {name}/. {remedy}")
    return folder


def _stacked(photos: list[tuple[Any, ...]]) -> Dataset:
    """From each picture's content, path, group and class."""
    contents, paths, groups, labels = zip(*photos, strict=True)
    return Dataset(pictures.stack(contents, paths), np.array(groups), np.array(labels))
