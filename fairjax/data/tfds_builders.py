"""TFDS builders that need no TensorFlow. Only this module depends on TFDS and array_record."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from fairjax import storage
from fairjax.data import raw_digits
from fairjax.errors import InputError


class _DigitsBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Builds from the files under $FAIRJAX_RAW_DIR/FOLDER, or else from their URL."""

    VERSION = tfds.core.Version("1.0.0")
    FOLDER: ClassVar[str]
    URL: ClassVar[str]
    SIDE: ClassVar[int]
    FILES: ClassVar[dict[str, tuple[str, ...]]]
    parse: Callable[..., tuple[np.ndarray, np.ndarray]]  # One split's files to images and digits.

    def __init__(self, **kwargs: Any) -> None:
        self._local_files = self._find_local_files()
        # Prepared records are filed under their source, so changed files are never served stale.
        digest = hashlib.sha256()
        for path in self._local_files.values():
            digest.update(path.read_bytes())
        kwargs.setdefault("data_dir", storage.cache_dir("tfds") / digest.hexdigest()[:16])
        super().__init__(**{"file_format": "array_record", **kwargs})

    def _names(self) -> list[str]:
        return [name for names in self.FILES.values() for name in names]

    def _remedy(self) -> str:
        return f"Put {', '.join(self._names())} from {self.URL} in $FAIRJAX_RAW_DIR/{self.FOLDER}."

    def _find_local_files(self) -> dict[str, Path]:
        root = os.environ.get("FAIRJAX_RAW_DIR")
        if not root or not (folder := Path(root) / self.FOLDER).is_dir():
            return {}
        files = {}
        for name in self._names():
            present = [p for p in (folder / name, folder / name.removesuffix(".gz")) if p.is_file()]
            if not present:
                raise InputError(f"{folder} has no {name}. {self._remedy()}")
            files[name] = present[0]
        return files

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "image": tfds.features.Tensor(
                shape=(self.SIDE, self.SIDE, 1), dtype=np.uint8, encoding="bytes"
            ),
            "label": tfds.features.ClassLabel(num_classes=10),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "label"),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        files = self._local_files or self._download(dl_manager)
        return {
            split: self._generate_examples(*self.parse(*(Path(files[name]) for name in names)))
            for split, names in self.FILES.items()
        }

    def _download(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        try:
            return dl_manager.download({name: self.URL + name for name in self._names()})
        except (OSError, tfds.download.DownloadError) as error:
            raise InputError(
                f"Can't download {self.FOLDER} ({type(error).__name__}). {self._remedy()}"
            ) from None

    def _generate_examples(self, images: np.ndarray, labels: np.ndarray) -> Iterator[Any]:
        for index, (image, label) in enumerate(zip(images, labels, strict=True)):
            yield index, {"image": image[..., None], "label": int(label)}


class FairjaxMnist(_DigitsBuilder):
    """Handwritten digits, by Y. LeCun, C. Cortes and C. J. C. Burges."""

    FOLDER, SIDE = "mnist", 28
    URL = "https://storage.googleapis.com/cvdf-datasets/mnist/"
    FILES: ClassVar = {
        "train": ("train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"),
        "test": ("t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"),
    }
    parse = staticmethod(raw_digits.read_mnist)


class FairjaxUsps(_DigitsBuilder):
    """Handwritten ZIP code digits (Hull, 1994), as Hastie, Tibshirani and Friedman publish them."""

    FOLDER, SIDE = "usps", 16
    URL = "https://web.stanford.edu/~hastie/ElemStatLearn/datasets/"
    FILES: ClassVar = {"train": ("zip.train.gz",), "test": ("zip.test.gz",)}
    parse = staticmethod(raw_digits.read_usps)


def load(builder: _DigitsBuilder, split: str = "train") -> tuple[np.ndarray, np.ndarray]:
    """Prepares a data set if need be, and returns a split's [n, h, w, 1] images and [n] labels."""
    with contextlib.redirect_stdout(sys.stderr):  # TFDS prints its progress among the results.
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(try_download_gcs=False)
        )
    source = builder.as_data_source(split)
    records = source.__getitems__(range(len(source)))
    return np.stack([r["image"] for r in records]), np.array([r["label"] for r in records])
