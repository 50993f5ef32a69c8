"""Reads a sentence encoder that sentence-transformers saved, from Hugging Face or a folder."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from fairjax.errors import InputError
from fairjax.fair.deep.nets import pretrained
from fairjax.fair.deep.nets.bert import Architecture

DEFAULT = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"

_REVISIONS = {
    DEFAULT: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    ENGLISH: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}
_FILES = (
    *("config.json", "modules.json", "sentence_bert_config.json", "1_Pooling/config.json"),
    *("tokenizer.json", "model.safetensors"),
)
_TORCH_MODULES = {
    **{name: f"attention.self.{name}" for name in ("query", "key", "value")},
    "mix": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "fc1": "intermediate.dense",
    "fc2": "output.dense",
    "norm2": "output.LayerNorm",
}


class SentenceFiles(NamedTuple):
    """The content of a sentence encoder's files.

    Attributes:
        source: Its folder, or its name on Hugging Face with "@" and the revision that was read.
        checksum: Of the files.
        architecture: Its sizes.
        variables: Of `SentenceBert`.
        words: [vocabulary, d] each token's vector.
        positions: [most tokens, d] what each position adds to it.
        tokenizer: Cuts a text off at that many tokens, and pads nothing.
    """

    source: str
    checksum: str
    architecture: Architecture
    variables: dict[str, Any]
    words: np.ndarray
    positions: np.ndarray
    tokenizer: Any


class Location(NamedTuple):
    """An encoder's `source`, the paths of its files, and when the newest of them was changed."""

    source: str
    paths: tuple[Path, ...]
    modified: int


def locate(source: str) -> Location:
    """Finds a sentence encoder's files, and downloads them if need be.

    Args:
        source: A folder, or a name on Hugging Face, which "@REVISION" may follow.

    Returns:
        Where they are.

    Raises:
        InputError: If they can't be had.
    """
    folder = Path(source).expanduser()
    is_name = not folder.is_dir() and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@\w+)?", source)
    name, _, revision = (source if is_name else DEFAULT).partition("@")
    remedy = (
        f"Put {', '.join(_FILES)} from https://huggingface.co/{name} in a folder, and name that "
        "folder with --text-encoder."
    )
    if is_name:
        first = pretrained.download(name, revision or _REVISIONS.get(name), remedy, _FILES[0])
        revision = first.parent.name  # The hub's cache names each folder by its commit.
        paths = tuple(pretrained.download(name, revision, remedy, file) for file in _FILES)
        return Location(f"{name}@{revision}", paths, 0)
    paths = tuple(folder.resolve() / file for file in _FILES)
    if absent := [path for path in paths if not path.is_file()]:
        raise InputError(f"There is no sentence encoder's file {absent[0]}. {remedy}")
    return Location(str(folder.resolve()), paths, max(path.stat().st_mtime_ns for path in paths))


def english_tokenizer() -> Path:
    """Downloads the tokenizer.json of an English encoder, which is under a megabyte."""
    remedy = "Give --vocabulary, a public list of words."
    return pretrained.download(ENGLISH, _REVISIONS[ENGLISH], remedy, "tokenizer.json")


def read(location: Location) -> SentenceFiles:
    """Reads a sentence encoder of BERT's family, such as MiniLM.

    Args:
        location: From `locate`.

    Returns:
        The files' content.

    Raises:
        InputError: If the files are damaged, or are of another family.
    """
    *documents, weights = location.paths
    try:
        config, modules, sentence, pooling, tokenizer = (
            json.loads(path.read_bytes()) for path in documents
        )
        architecture = _architecture(config, modules, pooling)
        tensors = safetensors.numpy.load_file(weights)
        most_tokens = min(sentence.get("max_seq_length") or 512, config["max_position_embeddings"])
        positions = tensors["embeddings.position_embeddings.weight"][:most_tokens]
        positions = positions + tensors["embeddings.token_type_embeddings.weight"][0]
        return SentenceFiles(
            source=location.source,
            checksum=hashlib.sha256(b"".join(map(_digest, location.paths))).hexdigest(),
            architecture=architecture,
            variables=_variables(tensors, architecture.layers),
            words=tensors["embeddings.word_embeddings.weight"].astype(np.float32, copy=False),
            positions=positions.astype(np.float32),
            tokenizer=_tokenizer(tokenizer, most_tokens),
        )
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(
            f"{location.source} can't be read as a sentence encoder: {cause}. Name one of BERT's "
            f"family that sentence-transformers saved, such as {DEFAULT}."
        ) from None


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _architecture(config: Any, modules: Any, pooling: Any) -> Architecture:
    kind = config["model_type"], config["hidden_act"], config.get("position_embedding_type")
    if kind not in (("bert", "gelu", "absolute"), ("bert", "gelu", None)):
        raise ValueError(f"it is a {config['model_type']} with {config['hidden_act']}")
    steps = {module["type"].rpartition(".")[2] for module in modules}
    modes = [name for name, is_on in pooling.items() if "_mode_" in name and is_on]
    mode = pooling.get("pooling_mode") or "+".join(modes).removeprefix("pooling_mode_")
    is_known = mode in ("mean", "mean_tokens", "cls", "cls_token")
    if not is_known or not steps <= {"Transformer", "Pooling", "Normalize"}:
        raise ValueError("its sentences are not the mean of their tokens, or the first of them")
    return Architecture(
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        hidden=config["intermediate_size"],
        epsilon=config["layer_norm_eps"],
        pools_first=mode.startswith("cls"),
    )


def _variables(tensors: dict[str, np.ndarray], layers: int) -> dict[str, Any]:
    def module(torch_name: str) -> dict[str, np.ndarray]:
        weight = tensors[f"{torch_name}.weight"].T.astype(np.float32)
        bias = tensors[f"{torch_name}.bias"].astype(np.float32)
        return {"kernel" if weight.ndim == 2 else "scale": weight, "bias": bias}

    def stacked(torch_name: str) -> dict[str, np.ndarray]:
        each = [module(f"encoder.layer.{layer}.{torch_name}") for layer in range(layers)]
        return {leaf: np.stack([layer[leaf] for layer in each]) for leaf in each[0]}

    of_layers = {name: stacked(torch_name) for name, torch_name in _TORCH_MODULES.items()}
    return {"params": {"norm": module("embeddings.LayerNorm"), "layers": of_layers}}


def _tokenizer(description: dict[str, Any], most_tokens: int) -> Any:
    from tokenizers import Tokenizer

    # A file's own padding and truncation may be other than those that its model was trained with.
    truncation = {"max_length": most_tokens, "strategy": "LongestFirst", "stride": 0}
    description |= {"padding": None, "truncation": truncation | {"direction": "Right"}}
    tokenizer = Tokenizer.from_str(json.dumps(description))
    # Version 1 encodes only once compiled, and transformers still holds many users at version 0.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
