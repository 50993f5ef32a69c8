"""Reads MNIST, USPS, Office-31 and MTFL as their publishers distribute them, packed or not."""

import gzip
import math
import zlib
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.request import urlopen

import numpy as np

from fairjax._runtime import folders, storage
from fairjax.datasets.dataset import Dataset, raw_folder
from fairjax.errors import InputError
from fairjax.images import decoding
from fairjax.io import image_files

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

_MTFL_LIST = "training.txt"
_MTFL_FIELDS = 14  # After the path: ten landmark coordinates, gender, smile, glasses and pose.
_GENDER_FIELD = 10
_GLASSES_FIELD = 12
_GENDERS = {"1": "male", "2": "female"}
_GLASSES = {"1": "glasses", "2": "no glasses"}


# Digits, which are downloaded if they are not under $FAIRJAX_RAW_DIR.


def mnist() -> tuple[np.ndarray, np.ndarray]:
    """Reads MNIST's training set (LeCun, Cortes and Burges).

    Returns:
        [n, 28, 28] uint8 images, and their [n] digits.

    Raises:
        InputError: If a file is missing, damaged, or can't be downloaded.
    """
    images_path, labels_path = _local_paths(
        "mnist", "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"
    )
    images = _read_idx(images_path, rank=3)
    labels = _read_idx(labels_path, rank=1)
    if images.shape != (len(labels), 28, 28) or labels.max(initial=0) > 9:
        raise _damaged(images_path, f"its images don't go with the digits of {labels_path.name}")
    return images, labels.astype(np.int64)


def usps() -> tuple[np.ndarray, np.ndarray]:
    """Reads USPS's training set (Hull, 1994).

    Returns:
        [n, 16, 16] uint8 images, and their [n] digits.

    Raises:
        InputError: If the file is missing, damaged, or can't be downloaded.
    """
    (path,) = _local_paths("usps", "zip.train.gz")
    content = _read_unpacked(path)
    if not content.endswith(b"\n"):
        raise _damaged(path, "it ends in the middle of a line")
    try:
        table = np.loadtxt(content.decode("ascii").splitlines(), ndmin=2)
    except ValueError:
        raise _damaged(path, "its lines are not all 257 numbers") from None
    digits = table[:, 0]
    pixels = table[:, 1:]
    are_digits = np.isin(digits, range(10)).all()
    if not (pixels.shape[1] == 256 and are_digits and abs(pixels).max() <= 1):
        raise _damaged(path, "its lines are not a digit and 256 values in [-1, 1]")
    images = np.round((pixels + 1) * 127.5).astype(np.uint8)
    return images.reshape(-1, 16, 16), digits.astype(np.int64)


def _local_paths(name: str, *file_names: str) -> list[Path]:
    """A set's files under $FAIRJAX_RAW_DIR if the set is there, and else in the download cache."""
    remedy = f"Put {', '.join(file_names)} from {_URLS[name]} in $FAIRJAX_RAW_DIR/{name}."
    folder = raw_folder(name)
    if folder is None:
        paths = [storage.folder(name) / file_name for file_name in file_names]
        for path in paths:
            if not path.exists():
                _download(name, path, remedy)
        return paths
    paths = []
    for file_name in file_names:
        path = folder / file_name
        if not path.is_file():
            path = folder / file_name.removesuffix(".gz")
        if not path.is_file():
            raise InputError(f"{folder} lacks a file. {remedy}")
        paths.append(path)
    return paths


def _download(name: str, path: Path, remedy: str) -> None:
    try:
        with urlopen(_URLS[name] + path.name, timeout=_TIMEOUT) as response:
            content = response.read()
    except (OSError, HTTPException) as error:
        raise InputError(f"Can't download {name} ({type(error).__name__}). {remedy}") from None
    with folders.staged_file(path) as staged:
        staged.write_bytes(content)


def _read_idx(path: Path, rank: int) -> np.ndarray:
    """Reads an IDX file of uint8: four magic bytes, a big-endian size for each axis, the data."""
    content = _read_unpacked(path)
    header_size = 4 + 4 * rank
    if len(content) < header_size or content[:4] != bytes([0, 0, 8, rank]):
        raise _damaged(path, "it has no IDX header")
    shape = np.frombuffer(content, ">u4", count=rank, offset=4).tolist()
    data_size = len(content) - header_size
    if data_size != math.prod(shape):
        raise _damaged(path, f"it has {data_size} bytes of {math.prod(shape)}")
    return np.frombuffer(content, np.uint8, offset=header_size).reshape(shape)


def _read_unpacked(path: Path) -> bytes:
    try:
        content = path.read_bytes()
        is_gzip = content.startswith(b"\x1f\x8b")
        return gzip.decompress(content) if is_gzip else content
    except (OSError, EOFError, zlib.error) as error:
        raise _damaged(path, str(error)) from None


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is cut off or damaged: {cause}. Replace it with a fresh copy.")


# Photographs, which must be under $FAIRJAX_RAW_DIR.


class _Photo(NamedTuple):
    content: bytes
    path: Path  # For messages.
    group: str
    label: str


class _OfficeKey(NamedTuple):
    """What identifies a photograph of Office-31, wherever its folders were unpacked."""

    domain: str
    label: str
    file_name: str


def office31() -> Dataset:
    """Reads the Amazon and Webcam domains of Office-31 (Saenko et al., 2010).

    Returns:
        The photographs, with the domain as the group and the kind of object as the label.

    Raises:
        InputError: If the set is absent or damaged, or a domain lacks a class.
    """
    folder = _required_folder("office31", _OFFICE_REMEDY)
    files = image_files.read_files(folder, lambda path: _office_key(path) is not None)
    paths = {key: path for path in files if (key := _office_key(path))}
    all_labels = {key.label for key in paths}
    for domain in _OFFICE_DOMAINS:
        labels = {key.label for key in paths if key.domain == domain}
        if not labels or labels != all_labels:
            of_label = f" of {min(all_labels - labels)}" if labels else ""
            raise InputError(f"{folder} has no {domain} pictures{of_label}. {_OFFICE_REMEDY}")
    photos = [
        _Photo(files[path], folder / path, key.domain, key.label)
        for key, path in sorted(paths.items())
    ]
    return _as_dataset(photos)


def _office_key(path: PurePosixPath) -> _OfficeKey | None:
    """Parses .../DOMAIN/images/LABEL/FILE, or returns None for a file that is not needed."""
    parents = [part for part in path.parts[:-1] if part != "images"]
    if len(parents) < 2 or path.suffix.lower() not in decoding.SUFFIXES:
        return None
    domain, label = parents[-2:]
    return _OfficeKey(domain, label, path.name) if domain in _OFFICE_DOMAINS else None


def mtfl() -> Dataset:
    """Reads the faces that MTFL's training.txt lists (Zhang et al., 2014).

    Returns:
        The photographs, with glasses as the group and gender as the label.

    Raises:
        InputError: If the set is absent or damaged, or a listed photograph is missing.
    """
    folder = _required_folder("mtfl", _MTFL_REMEDY)
    files = image_files.read_files(
        folder, lambda path: path.name == _MTFL_LIST or path.suffix.lower() in decoding.SUFFIXES
    )
    # A copy of the list may lie elsewhere too. The right one has the pictures' folders beside it.
    roots = {path.parent.parent for path in files if path.name != _MTFL_LIST}
    list_paths = [path for path in files if path.name == _MTFL_LIST and path.parent in roots]
    if not list_paths:
        raise InputError(f"{folder} has no training.txt with pictures beside it. {_MTFL_REMEDY}")
    list_path = list_paths[0]

    photos = []
    lines = files[list_path].decode("utf-8-sig", "replace").splitlines()
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        where = f"Line {number} of {folder / list_path}"
        name, *fields = line.strip().rsplit(maxsplit=_MTFL_FIELDS)  # A name may have spaces.
        if (
            len(fields) != _MTFL_FIELDS
            or fields[_GENDER_FIELD] not in _GENDERS
            or fields[_GLASSES_FIELD] not in _GLASSES
        ):
            raise InputError(f"{where} is cut off or damaged. Replace the file with a fresh copy.")
        path = list_path.parent / name.replace("\\", "/")
        if path not in files:
            raise InputError(f"{where} names {name}, which is missing. {_MTFL_REMEDY}")
        glasses = _GLASSES[fields[_GLASSES_FIELD]]
        gender = _GENDERS[fields[_GENDER_FIELD]]
        photos.append(_Photo(files[path], folder / path, group=glasses, label=gender))
    if not photos:
        raise InputError(f"{folder / list_path} is empty. Replace it with a fresh copy.")
    return _as_dataset(photos)


def _required_folder(name: str, remedy: str) -> Path:
    folder = raw_folder(name)
    if folder is None:
        raise InputError(f"$FAIRJAX_RAW_DIR is unset, or has no {name}/. {remedy}")
    return folder


def _as_dataset(photos: Sequence[_Photo]) -> Dataset:
    return Dataset(
        x=decoding.stack([photo.content for photo in photos], [photo.path for photo in photos]),
        groups=np.array([photo.group for photo in photos]),
        labels=np.array([photo.label for photo in photos]),
    )
