"""Reads prepared TFDS data sets without TensorFlow."""

import contextlib
import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from flax import traverse_util
from tensorflow_datasets.core import example_parser, read_only_builder

from fairjax.errors import InputError, suggest
from fairjax.images import decoding, lazy, sources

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


def read(builder: tfds.core.DatasetBuilder, split: str, *names: str, rows: np.ndarray) -> list[Any]:
    """Reads some features of some rows.

    Args:
        builder: From `find`.
        split: The split's name.
        *names: The features to read, from `feature_names`.
        rows: [n] distinct row numbers in ascending order.

    Returns:
        An [n, ...] array for each name. Classes are replaced by their names. Images are resized to
        one shape, and many images are read on demand.

    Raises:
        InputError: If a feature is unknown, or the prepared files are damaged.
    """
    features = _flat_features(builder.info.features)
    for name in names:
        if name not in features:
            raise InputError(f"{builder.name} has no feature {name!r}. {suggest(name, features)}")

    parser = example_parser.ExampleParserNp(builder.info.features.get_serialized_info())
    with _reporting_damage(builder):
        record_at = _records(builder, split)

    def example(place: int) -> dict[str, Any]:
        with _reporting_damage(builder):
            parsed = parser.parse_example(record_at(int(rows[place])))
        return traverse_util.flatten_dict(parsed, sep="/")

    def pictures(name: str) -> Any:
        images = sources.of_records(lambda place: example(place)[name], len(rows))
        if math.prod(images.shape) > lazy.MOST_IN_MEMORY:
            return images
        contents = [example(place)[name] for place in range(len(rows))]
        return decoding.stack(contents, [f"A picture in {builder.data_dir}"] * len(rows))

    columns: dict[str, list[Any]] = {
        name: [] for name in names if not isinstance(features[name], tfds.features.Image)
    }
    for values in map(example, range(len(rows))) if columns else ():
        for name, column in columns.items():
            column.append(values[name])
    return [
        _decode(features[name], columns[name]) if name in columns else pictures(name)
        for name in names
    ]


@contextlib.contextmanager
def _reporting_damage(builder: tfds.core.DatasetBuilder) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each of TFDS's formats fails with different errors.
        raise InputError(
            f"The prepared data in {builder.data_dir} can't be read ({type(error).__name__}). "
            "Delete that folder, and prepare it again."
        ) from None


def _flat_features(features: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The leaves of a nested dict of features by their paths, without any sequences."""
    leaves: dict[str, Any] = {}
    for name, feature in features.items():
        if isinstance(feature, tfds.features.FeaturesDict):
            leaves |= _flat_features(feature, f"{prefix}{name}/")
        elif not isinstance(feature, tfds.features.Sequence):
            leaves[prefix + name] = feature
    return leaves


def _records(builder: tfds.core.DatasetBuilder, split: str) -> Callable[[int], bytes]:
    """A function from a row's number to its serialized record, which threads may call at once."""
    if builder.info.file_format not in (None, tfds.core.FileFormat.TFRECORD):
        as_bytes = tfds.decode.DeserializeMethod.RAW_BYTES
        return builder.as_data_source(split, deserialize_method=as_bytes).__getitem__
    shards = [Path(shard) for shard in builder.info.splits[split].filepaths]
    index = np.fromiter(_scan_tfrecords(shards), (np.int64, 3))

    def record_at(row: int) -> bytes:
        shard, start, length = index[row].tolist()
        with shards[shard].open("rb") as file:
            file.seek(start)
            return file.read(length)

    return record_at


def _scan_tfrecords(shards: Iterable[Path]) -> Iterator[tuple[int, int, int]]:
    """Steps through files in TFDS's usual format, which TFDS itself reads only with TensorFlow.

    Args:
        shards: The files, in order.

    Yields:
        Each record's shard, its first byte there, and its length.
    """
    for shard, path in enumerate(shards):
        size = path.stat().st_size
        with path.open("rb") as file:
            while header := file.read(_TFRECORD_HEADER.size):
                length, _ = _TFRECORD_HEADER.unpack(header)
                next_header = file.tell() + length + _TFRECORD_FOOTER_SIZE
                if next_header > size:
                    raise EOFError(path)
                yield shard, file.tell(), length
                file.seek(next_header)


def _decode(feature: Any, values: list[Any]) -> np.ndarray:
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
