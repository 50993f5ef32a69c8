"""Reads prepared TFDS data sets without TensorFlow."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tensorflow_datasets as tfds
from flax import traverse_util
from tensorflow_datasets.core import example_parser, read_only_builder

from fairjax.errors import InputError, suggest
from fairjax.io import pictures

_BATCH_SIZE = 4096  # How many records are fetched at once from a random-access source.

# A TFRecord is its length, the length's checksum, the record, and the record's checksum.
_TFRECORD_HEADER = struct.Struct("<QI")
_TFRECORD_FOOTER_SIZE = 4


def find(name: str, data_dir: str | None) -> tfds.core.DatasetBuilder | None:
    """Finds a prepared data set.

    Args:
        name: The set's name, with any config and version, such as "celeb_a:2.1.0".
        data_dir: Where the set was prepared, or None for TFDS's usual places.

    Returns:
        A read-only builder, or None if no such set has been prepared.
    """
    try:
        return read_only_builder.builder_from_files(name, data_dir=data_dir)
    except (tfds.core.registered.DatasetNotFoundError, ValueError):
        return None


def feature_names(builder: tfds.core.DatasetBuilder) -> list[str]:
    """Lists the features that `read` can read. A nested one is named like attributes/Male."""
    return list(_flat_features(builder.info.features))


def size(builder: tfds.core.DatasetBuilder, split: str) -> int:
    """Counts the rows of a split.

    Args:
        builder: From `find`.
        split: The split's name.

    Returns:
        The number of rows.

    Raises:
        InputError: If the set has no such split.
    """
    splits = builder.info.splits
    if split not in splits:
        raise InputError(f"{builder.name} has no split {split!r}. {suggest(split, splits)}")
    return splits[split].num_examples


def read(
    builder: tfds.core.DatasetBuilder, split: str, *names: str, rows: np.ndarray
) -> list[np.ndarray]:
    """Reads some features of some rows.

    Args:
        builder: From `find`.
        split: The split's name.
        *names: The features to read, from `feature_names`.
        rows: [n] distinct row numbers in ascending order.

    Returns:
        An [n, ...] array for each name. Images are resized to one shape, and classes are replaced
        by their names.

    Raises:
        InputError: If a feature is unknown, or the prepared files are damaged.
    """
    features = _flat_features(builder.info.features)
    for name in names:
        if name not in features:
            raise InputError(f"{builder.name} has no feature {name!r}. {suggest(name, features)}")

    parser = example_parser.ExampleParserNp(builder.info.features.get_serialized_info())
    columns: list[list[Any]] = [[] for _ in names]
    try:
        for record in _records(builder, split, rows.tolist()):
            example = traverse_util.flatten_dict(parser.parse_example(record), sep="/")
            for column, name in zip(columns, names, strict=True):
                column.append(example[name])
        if len(columns[0]) != len(rows):
            raise EOFError("records are missing")
    except Exception as error:  # Each of TFDS's formats fails with different errors.
        raise InputError(
            f"The prepared data in {builder.data_dir} can't be read ({type(error).__name__}). "
            "Delete that folder, and prepare it again."
        ) from None
    return [
        _decode(features[name], column, builder.data_dir)
        for name, column in zip(names, columns, strict=True)
    ]


def _flat_features(features: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The leaves of a nested dict of features by their paths, without any sequences."""
    leaves: dict[str, Any] = {}
    for name, feature in features.items():
        if isinstance(feature, tfds.features.FeaturesDict):
            leaves |= _flat_features(feature, f"{prefix}{name}/")
        elif not isinstance(feature, tfds.features.Sequence):
            leaves[prefix + name] = feature
    return leaves


def _records(builder: tfds.core.DatasetBuilder, split: str, rows: list[int]) -> Iterator[bytes]:
    """Yields the serialized records with these sorted row numbers."""
    if builder.info.file_format in (None, tfds.core.FileFormat.TFRECORD):
        wanted = set(rows)
        records = _scan_tfrecords(builder.info.splits[split].filepaths)
        for row, (file, length) in zip(range(rows[-1] + 1), records, strict=False):
            if row in wanted:
                yield file.read(length)
        return
    as_bytes = tfds.decode.DeserializeMethod.RAW_BYTES
    source = builder.as_data_source(split, deserialize_method=as_bytes)
    for start in range(0, len(rows), _BATCH_SIZE):
        yield from source.__getitems__(rows[start : start + _BATCH_SIZE])


def _scan_tfrecords(shards: Iterable[Any]) -> Iterator[tuple[BinaryIO, int]]:
    """Steps through files in TFDS's usual format, which TFDS itself reads only with TensorFlow.

    Args:
        shards: The files' paths, in order.

    Yields:
        The open file, positioned at the start of a record, and the record's length. The caller
        need not read the record.
    """
    for path in map(Path, shards):
        with path.open("rb") as file:
            while header := file.read(_TFRECORD_HEADER.size):
                length, _ = _TFRECORD_HEADER.unpack(header)
                next_header = file.tell() + length + _TFRECORD_FOOTER_SIZE
                if next_header > path.stat().st_size:
                    raise EOFError(path)
                yield file, length
                file.seek(next_header)


def _decode(feature: Any, values: list[Any], data_dir: str) -> np.ndarray:
    if isinstance(feature, tfds.features.Image):
        return pictures.stack(values, [f"A picture in {data_dir}"] * len(values))
    column = np.array([feature.decode_example_np(value) for value in values])
    if not isinstance(feature, tfds.features.ClassLabel):
        return column
    if column.min() < 0:
        return np.where(column < 0, "unlabeled", np.array(feature.names)[column])
    # TFDS names the classes "0", "1" and so on if they were given no names. Those stay numbers.
    default_names = [str(index) for index in range(feature.num_classes or 0)]
    if not feature.names or feature.names == default_names:
        return column
    return np.array(feature.names)[column]
