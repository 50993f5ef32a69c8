import io
import json
import struct

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from fairjax.datasets import dataset, image_sets
from fairjax.errors import InputError
from fairjax.images import lazy


class Portraits(tfds.core.GeneratorBasedBuilder):
    """Someone else's data set: pictures of two sizes, and nested attributes."""

    VERSION = tfds.core.Version("2.0.0")

    def _info(self):
        features = {
            "image": tfds.features.Image(),
            "label": tfds.features.ClassLabel(names=["cat", "dog"]),
            "attributes": {"Young": np.bool_},
        }
        return tfds.core.DatasetInfo(
            builder=self, features=tfds.features.FeaturesDict(features), disable_shuffling=True
        )

    def _split_generators(self, _):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        for index in range(5):
            file = io.BytesIO()
            Image.new("RGB", (30, 30) if index == 4 else (12, 8), (index, 0, 0)).save(file, "PNG")
            file.seek(0)
            yield index, {"image": file, "label": index % 2, "attributes": {"Young": index < 2}}


@pytest.fixture(params=["array_record", "tfrecord"])
def data_dir(request, tmp_path):
    builder = Portraits(data_dir=tmp_path, file_format="array_record")
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    if request.param == "tfrecord":  # Only TensorFlow writes these, so the records are reframed.
        source = builder.as_data_source(
            "train", deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES
        )
        framed = [struct.pack("<QI", len(record), 0) + record + bytes(4) for record in source]
        (shard,) = tmp_path.rglob("*.array_record*")
        shard.with_name(shard.name.replace("array_record", "tfrecord")).write_bytes(
            b"".join(framed)
        )
        shard.unlink()
        info = shard.with_name("dataset_info.json")
        info.write_text(json.dumps(json.loads(info.read_text()) | {"fileFormat": "tfrecord"}))
    return tmp_path


def test_a_prepared_set_loads_by_name(data_dir):
    portraits = image_sets.load("portraits", data_dir=str(data_dir), group="attributes/Young")
    assert portraits.x.shape == (5, 8, 12, 3) and portraits.x[:, 0, 0, 0].tolist() == [
        0,
        1,
        2,
        3,
        4,
    ]
    assert portraits.groups.tolist() == [True, True, False, False, False]
    assert portraits.labels.tolist() == ["cat", "dog", "cat", "dog", "cat"]
    both = image_sets.load("portraits:2.0.0", data_dir=str(data_dir), group="reversal", label="")
    assert both.labels is None and (both.x[5:] == 255 - portraits.x).all()


@pytest.mark.parametrize("group", ["attributes/Young", "reversal"])
def test_max_rows_reads_the_rows_that_subsample_keeps(data_dir, group):
    whole = image_sets.load("portraits", data_dir=str(data_dir), group=group)
    expected = dataset.subsample(whole, 4)
    sample = image_sets.load("portraits", data_dir=str(data_dir), group=group, max_rows=4)
    for part in ("x", "groups", "labels", "rows"):
        np.testing.assert_array_equal(getattr(sample, part), getattr(expected, part))


@pytest.mark.parametrize("group", ["attributes/Young", "reversal"])
def test_a_large_set_is_read_on_demand(data_dir, group, monkeypatch):
    expected = image_sets.load("portraits", data_dir=str(data_dir), group=group)
    monkeypatch.setattr(lazy, "MOST_IN_MEMORY", 100)
    large = image_sets.load("portraits", data_dir=str(data_dir), group=group)
    assert isinstance(large.x, lazy.LazyImages)
    for part in ("x", "groups", "labels"):
        np.testing.assert_array_equal(getattr(large, part), getattr(expected, part))


def test_mistakes_name_what_there_is(data_dir):
    def refused(message, name="portraits", group="reversal", **changes):
        with pytest.raises(InputError, match=message):
            image_sets.load(name, data_dir=str(data_dir), group=group, **changes)

    refused("Did you mean 'office31'", name="office_31")
    refused("Did you mean 'attributes/Young'", group="attributes/young")
    refused("no split 'test'", split="test")
    (shard,) = data_dir.rglob("*-train.*")
    shard.write_bytes(shard.read_bytes()[:300])
    refused("prepare it again")
