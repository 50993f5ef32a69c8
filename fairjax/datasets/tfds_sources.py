"""Reads prepared TFDS data sets without TensorFlow."""

import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from flax import traverse_util
from tensorflow_datasets.core import example_parser, read_only_builder

from fairjax.errors import InputError, suggest
from fairjax.io import pictures


def find(name: str, data_dir: str | None) -> tfds.core.DatasetBuilder | None:
    """The set prepared under that name in `data_dir`, or else in TFDS's usual places."""
    try:
        return read_only_builder.builder_from_files(name, data_dir=data_dir)
    except (tfds.core.registered.DatasetNotFoundError, ValueError):
        return None


def feature_names(builder: tfds.core.DatasetBuilder) -> list[str]:
    """What `read` can be asked for. A nested feature is named like attributes/Male."""
    return list(_features(builder))


def size(builder: tfds.core.DatasetBuilder, split: str) -> int:
    """The number of rows in a split."""
    if split not in (known := builder.info.splits):
        raise InputError(f"{builder.name} has no split {split!r}. {suggest(split, known)}")
    return known[split].num_examples


def read(
    builder: tfds.core.DatasetBuilder, split: str, *names: str, rows: Any = None
) -> list[np.ndarray]:
    """The named features of a split, or of some sorted rows of it.

    Pictures get one shape, and classes their names.
    """
    features = _features(builder)
    rows = np.arange(size(builder, split)) if rows is None else rows
    for name in {*names} - {*features}:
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
    except Exception as error:  # Each of TFDS's formats fails with errors of its own.
        raise InputError(
            f"The prepared data in {builder.data_dir} can't be read ({type(error).__name__}). "
            "Delete that folder, and prepare it again."
        ) from None
    named = zip(names, columns, strict=True)
    return [_decode(features[name], column, builder.data_dir) for name, column in named]


def _features(builder: tfds.core.DatasetBuilder) -> dict[str, Any]:
    def leaves(features: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for name, feature in features.items():
            if isinstance(feature, tfds.features.FeaturesDict):
                yield from leaves(feature, f"{prefix}{name}/")
            elif not isinstance(feature, tfds.features.Sequence):
                yield prefix + name, feature

    return dict(leaves(builder.info.features, ""))


def _records(builder: tfds.core.DatasetBuilder, split: str, rows: list[int]) -> Iterator[bytes]:
    if builder.info.file_format in (None, tfds.core.FileFormat.TFRECORD):
        places = (
            own for path in builder.info.splits[split].filepaths for own in _places(Path(path))
        )
        wanted = {*rows}
        for number, (file, length) in zip(range(rows[-1] + 1), places, strict=False):
            if number in wanted:
                yield file.read(length)
        return
    raw = tfds.decode.DeserializeMethod.RAW_BYTES
    source = builder.as_data_source(split, deserialize_method=raw)
    for start in range(0, len(rows), 4096):
        yield from source.__getitems__(rows[start : start + 4096])


def _places(path: Path) -> Iterator[tuple[Any, int]]:
    """TFDS's usual format, which it reads only through TensorFlow: length, sum, record, sum.

    It yields the open file at the start of each record, and that record's length.
    """
    with path.open("rb") as file:
        while header := file.read(12):
            length, _ = struct.unpack("<QI", header)
            end = file.tell() + length + 4
            if end > path.stat().st_size:
                raise EOFError(path)
            yield file, length
            file.seek(end)


def _decode(feature: Any, values: list[Any], source: str) -> np.ndarray:
    if isinstance(feature, tfds.features.Image):
        return pictures.stack(values, [f"A picture in {source}"] * len(values))
    column = np.array([feature.decode_example_np(value) for value in values])
    if isinstance(feature, tfds.features.ClassLabel):
        if column.min() < 0:
            return np.where(column < 0, "unlabeled", np.array(feature.names)[column])
        # Classes that were given no names are numbers already.
        unnamed = feature.names == [str(index) for index in range(feature.num_classes or 0)]
        return column if unnamed or not feature.names else np.array(feature.names)[column]
    return column
