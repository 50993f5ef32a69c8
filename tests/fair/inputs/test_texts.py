"""Texts: their encoder, their topics, and the words on their page."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from scipy import special

from fairjax import fair, metrics
from fairjax.errors import InputError
from fairjax.estimators import FairClustering
from fairjax.fair.inputs import sentences
from fairjax.report import words
from tests import sentences as made_up

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

ODD_TEXTS = ["", " ", "مرحبا بالعالم", "שלום", "你好", "🙂", "card " * 5000, "a\nb\x00c"]


def by_hand(folder, ids):
    """BERT's forward pass on one sentence, from PyTorch's names and layouts, in float64."""
    tensors = safetensors.numpy.load_file(Path(folder, "model.safetensors"))

    def linear(x, name):
        return x @ tensors[f"{name}.weight"].T.astype(float) + tensors[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return x * tensors[f"{name}.LayerNorm.weight"] + tensors[f"{name}.LayerNorm.bias"]

    x = tensors["embeddings.word_embeddings.weight"][ids].astype(float)
    x += tensors["embeddings.position_embeddings.weight"][: len(ids)]
    x = norm(x + tensors["embeddings.token_type_embeddings.weight"][0], "embeddings")
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        parts = (linear(x, f"{layer}.attention.self.{name}") for name in ("query", "key", "value"))
        heads = zip(*(np.split(part, made_up.HEADS, 1) for part in parts), strict=True)
        mixed = np.hstack(
            [special.softmax(q @ k.T / q.shape[1] ** 0.5, 1) @ v for q, k, v in heads]
        )
        x = norm(x + linear(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        hidden = linear(x, f"{layer}.intermediate.dense")
        x = norm(
            x + linear(hidden * special.ndtr(hidden), f"{layer}.output.dense"), f"{layer}.output"
        )
    return x.mean(0) / np.linalg.norm(x.mean(0))


def test_the_encoder_is_bert(encoder_folder):
    encoder = sentences.load(encoder_folder)
    texts = [*made_up.texts(5)[0], *ODD_TEXTS]
    ids = encoder.tokens(texts)
    assert max(map(len, ids)) == made_up.MOST_TOKENS
    expected = [by_hand(encoder_folder, list(of_text)) for of_text in ids]
    np.testing.assert_allclose(encoder(texts), expected, atol=2e-6)


def test_the_default_encoder_agrees_with_sentence_transformers(default_encoder):
    """The file has the first entries of what that library gave for each text."""
    reference = json.loads(Path(__file__).with_name("sentence_vectors.json").read_text("utf-8"))
    texts = [entry["text"] * entry["times"] for entry in reference]
    expected = [entry["vector"] for entry in reference]
    np.testing.assert_allclose(default_encoder.compute(texts)[:, :12], expected, atol=1e-5)


def test_a_texts_vector_has_the_same_bits_among_any_others(encoder_folder):
    encoder = sentences.load(encoder_folder)
    texts = [*made_up.texts(200)[0], *ODD_TEXTS]
    vectors = encoder.compute(texts)
    for seed in range(3):
        rows = np.random.default_rng(seed).permutation(len(texts))[: 1 + 60 * seed]
        np.testing.assert_array_equal(encoder.compute([texts[row] for row in rows]), vectors[rows])


@pytest.fixture(scope="module")
def tickets():
    texts, labels = made_up.texts(600)
    groups = np.random.default_rng(1).choice(["north", "south"], 600)
    return pd.DataFrame({"ticket": texts, "region": groups}), labels


@pytest.fixture(scope="module")
def model(tickets, encoder_folder):
    return fair.fit(
        jax.random.key(0), tickets[0], "region", {"k": 3, "text_encoder": encoder_folder}
    )


def test_new_texts_get_their_topic_without_their_group(model, tmp_path):
    texts, labels = made_up.texts(150, seed=5)
    probs = fair.assign(model, {"ticket": texts})
    assert not model.needs_groups
    assert metrics.audit(probs, None, labels)["accuracy"] > 0.97
    fair.save(model, tmp_path)
    np.testing.assert_allclose(fair.assign(fair.load(tmp_path), texts), probs, atol=1e-6)
    assert np.isfinite(fair.assign(model, {"ticket": [*ODD_TEXTS, None]})).all()
    with pytest.raises(InputError):
        fair.to_sql(model)


@pytest.mark.parametrize("seed", range(3))
def test_stock_phrases_do_not_become_the_topics(default_encoder, seed):
    things = [["card", "refund", "invoice"], ["parcel", "courier"], ["password", "login"]]
    frames = ["I need help with my {}", "My {} is a problem again", "What about the {}?"]
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=600)
    texts = [rng.choice(frames).format(rng.choice(things[label])) for label in labels]
    groups = rng.integers(2, size=600)
    model = fair.fit(jax.random.key(seed), texts, groups, {"k": 3})
    assert metrics.audit(fair.assign(model, texts), groups, labels)["accuracy"] > 0.8


def test_a_model_takes_a_copy_of_its_encoder_and_no_other(model, encoder_folder, tmp_path):
    fair.save(model, tmp_path / "model")
    copy = shutil.copytree(encoder_folder, tmp_path / "copy")
    moved = fair.load(tmp_path / "model", text_encoder=copy)
    np.testing.assert_allclose(fair.assign(moved, ["late van"]), fair.assign(model, ["late van"]))
    other = fair.load(tmp_path / "model", text_encoder=made_up.save_encoder(tmp_path / "other", 1))
    with pytest.raises(InputError, match="not the sentence encoder"):
        fair.assign(other, ["late van"])


def test_the_estimator_takes_a_list_of_texts(tickets, encoder_folder):
    table, labels = tickets
    estimator = FairClustering(3, config={"text_encoder": encoder_folder}, random_state=0)
    estimator.fit(table["ticket"].tolist(), sensitive_features=table["region"].tolist())
    clusters = estimator.predict(table["ticket"].tolist())
    assert metrics.audit(clusters, None, labels)["accuracy"] > 0.97


def test_the_command_names_topics_by_common_words_and_quotes_nobody(
    tickets, encoder_folder, run, tmp_path
):
    table = tickets[0].assign(age=np.random.default_rng(0).integers(20, 70, 600))
    table.loc[:8, "ticket"] += " zanzibar"
    table.loc[20:24, "ticket"] = ""
    table.to_csv(tmp_path / "tickets.csv", index=False)
    flags = "--k=3", "--sensitive=region", "--text-encoder", encoder_folder
    assert "--text" in run("cluster", tmp_path / "tickets.csv", *flags, "--out", tmp_path / "a")[2]
    out = tmp_path / "b"
    assert run("cluster", tmp_path / "tickets.csv", *flags, "--text=ticket", "--out", out)[0] == 0
    page = (out / "report.html").read_text("utf-8")
    assert all(any(f">{word}<" in page for word in topic) for topic in made_up.TOPICS)
    assert "zanzibar" not in page + (out / "model" / "model.json").read_text("utf-8")
    assert not any(text in page for text in table["ticket"] if text)
    assert run("predict", out, tmp_path / "tickets.csv", "--out", tmp_path / "again.csv")[0] == 0
    assert (tmp_path / "again.csv").read_text() == (out / "assignments.csv").read_text()


def test_each_group_has_words_of_its_own_language_that_ten_people_wrote():
    texts = ["late parcel"] * 200 + ["my refund"] * 200 + ["Paket spät"] * 12 + ["Geld zurück"] * 9
    texts += ["Geld"] * 3
    clusters = np.repeat([0, 1, 0, 1], [200, 200, 12, 12])
    groups = np.repeat([0, 1], [400, 24])
    typical = words.typical(pd.Series(texts, name="text"), clusters, groups, 2)
    assert [[part.words for part in of_cluster] for of_cluster in typical] == [
        [["late", "parcel"], ["paket", "spät"]],
        [["my", "refund"], ["geld"]],
    ]
