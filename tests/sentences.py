"""A sentence encoder with random weights, in the files of sentence-transformers; and texts."""

import json

import numpy as np
import safetensors.numpy

TOPICS = [
    ["card", "payment", "refund", "invoice", "charge", "bank", "money", "fee"],
    ["parcel", "delivery", "courier", "late", "address", "package", "door", "van"],
    ["password", "login", "account", "locked", "reset", "email", "code", "screen"],
]
FILLERS = ["the", "my", "a", "is", "was", "please", "why", "not"]
WIDTH, HIDDEN, HEADS, MOST_TOKENS = 32, 48, 4, 24


def texts(n, seed=0):
    """Made-up tickets, and the topic of each."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % len(TOPICS)
    drawn = (
        rng.permutation([*rng.choice(TOPICS[label], rng.integers(4, 9)), *rng.choice(FILLERS, 2)])
        for label in labels
    )
    return [" ".join(words) for words in drawn], labels


def save_encoder(folder, seed=0):
    """Writes a BERT of two layers, whose words of one topic lie near each other."""
    rng = np.random.default_rng(seed)
    vocabulary = [
        "[UNK]",
        "[CLS]",
        "[SEP]",
        *FILLERS,
        *(word for topic in TOPICS for word in topic),
    ]
    words = rng.normal(size=(len(vocabulary), WIDTH))
    words[-24:] += 2 * np.repeat(rng.normal(size=(3, WIDTH)), 8, axis=0)
    tensors = {
        "embeddings.word_embeddings.weight": words,
        "embeddings.position_embeddings.weight": 0.1 * rng.normal(size=(64, WIDTH)),
        "embeddings.token_type_embeddings.weight": 0.1 * rng.normal(size=(2, WIDTH)),
    }
    shapes = {"embeddings.LayerNorm": (WIDTH,)}
    for layer in range(2):
        parts = {f"attention.self.{name}": (WIDTH, WIDTH) for name in ("query", "key", "value")}
        parts |= {"attention.output.dense": (WIDTH, WIDTH), "attention.output.LayerNorm": (WIDTH,)}
        parts |= {"intermediate.dense": (HIDDEN, WIDTH), "output.dense": (WIDTH, HIDDEN)}
        parts |= {"output.LayerNorm": (WIDTH,)}
        shapes |= {f"encoder.layer.{layer}.{name}": shape for name, shape in parts.items()}
    for name, shape in shapes.items():
        tensors[f"{name}.weight"] = 0.1 * rng.normal(size=shape) + (len(shape) == 1)
        tensors[f"{name}.bias"] = 0.1 * rng.normal(size=shape[0])

    ends = {"type": "BertProcessing", "sep": ["[SEP]", 2], "cls": ["[CLS]", 1]}
    documents = {
        "config.json": {
            "model_type": "bert",
            "hidden_act": "gelu",
            "num_hidden_layers": 2,
            "num_attention_heads": HEADS,
            "intermediate_size": HIDDEN,
            "layer_norm_eps": 1e-12,
            "max_position_embeddings": 64,
        },
        "modules.json": [{"type": f"models.{name}"} for name in ("Transformer", "Pooling")],
        "sentence_bert_config.json": {"max_seq_length": MOST_TOKENS},
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": True},
        "tokenizer.json": {
            "version": "1.0",
            "added_tokens": [],
            "normalizer": {"type": "Lowercase"},
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "post_processor": ends,
            "decoder": None,
            "model": {
                "type": "WordPiece",
                "unk_token": "[UNK]",
                "continuing_subword_prefix": "##",
                "max_input_chars_per_word": 100,
                "vocab": {word: place for place, word in enumerate(vocabulary)},
            },
        },
    }
    (folder / "1_Pooling").mkdir(parents=True)
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document))
    tensors = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return folder
