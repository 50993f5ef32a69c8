"""A frozen network that turns texts into unit vectors, each of which depends on its text alone.

A text is padded to a length that only its own length decides, and every batch of that length has
one shape. So the other texts don't even change how its vector is rounded, on which the proof of a
private release rests.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from tqdm.auto import tqdm

from fairjax._runtime import hosts
from fairjax.fair.deep.nets import sentence_files
from fairjax.fair.deep.nets.bert import Architecture, SentenceBert
from fairjax.fair.deep.nets.sentence_files import SentenceFiles
from fairjax.fair.embeddings import in_chunks
from fairjax.fair.inputs.cache import cached

_TEXTS_AT_ONCE = 8192  # So many are looked up in the cache, and stored there, together.
_CPU_TOKENS = 384  # In a batch.
_ACCELERATOR_TOKENS = 16_384  # For each device.
_CHARACTERS_A_TOKEN = 64  # Far more than any text has on average. The rest is never read.


@dataclasses.dataclass(frozen=True, eq=False)
class SentenceEncoder:
    """A frozen sentence encoder, on all of this host's devices."""

    files: SentenceFiles = dataclasses.field(repr=False)

    @property
    def width(self) -> int:
        """The size of a text's vector."""
        return self.files.words.shape[1]

    @property
    def most_tokens(self) -> int:
        """A longer text is known by its beginning alone."""
        return len(self.files.positions)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Returns the [n, width] unit vectors of texts, from the cache where it has them."""
        vectors = np.empty((len(texts), self.width), np.float32)
        fingerprint = f"{self.files.checksum} {jax.default_backend()}".encode()
        # Texts of similar lengths fill each other's batches.
        order = np.argsort([len(text) for text in texts], kind="stable")
        # Shown only on a terminal, and only when the cache can't answer at once.
        with tqdm(desc="texts", total=len(texts), unit="text", disable=None, delay=2) as bar:
            for start in range(0, len(texts), _TEXTS_AT_ONCE):
                rows = order[start : start + _TEXTS_AT_ONCE]
                part = [texts[row] for row in rows]
                compute = functools.partial(self._compute_some, part)
                vectors[rows] = cached(compute, [text.encode() for text in part], fingerprint)
                bar.update(len(rows))
        return vectors

    def tokens(self, texts: Sequence[str]) -> list[Sequence[int]]:
        """Returns each text's token numbers, up to `most_tokens` of them."""
        beginnings = [text[: _CHARACTERS_A_TOKEN * self.most_tokens] for text in texts]
        return [encoding.ids for encoding in self.files.tokenizer.encode_batch(beginnings)]

    def compute(self, texts: Sequence[str]) -> np.ndarray:
        """Returns the [n, width] unit vectors of texts, without the cache."""
        tokens = self.tokens(texts)
        lengths = np.array([min(_padded_length(len(ids)), self.most_tokens) for ids in tokens])
        is_cpu = jax.default_backend() == "cpu"
        tokens_a_device = _CPU_TOKENS if is_cpu else _ACCELERATOR_TOKENS
        vectors = np.empty((len(texts), self.width), np.float32)
        for length in np.unique(lengths).tolist():
            rows = np.flatnonzero(lengths == length)
            padded = np.full((len(rows), length), -1)
            for padded_ids, row in zip(padded, rows, strict=True):
                padded_ids[: len(tokens[row])] = tokens[row]
            size = max(tokens_a_device // length, 1) * self._mesh.size
            # A second batch takes up the cores that the first leaves idle between layers.
            vectors[rows] = in_chunks(self._run, padded, size=size, threads=2)
        return vectors

    def _compute_some(self, texts: Sequence[str], places: list[int]) -> np.ndarray:
        return self.compute([texts[place] for place in places])

    def _run(self, ids: np.ndarray) -> Array:
        tokens = self.files.words[ids] + self.files.positions[: ids.shape[1]]
        batch = jax.device_put((tokens, ids >= 0), hosts.split(self._mesh))
        return _apply(self.files.architecture, self._on_devices, *batch)

    @functools.cached_property
    def _mesh(self) -> jax.sharding.Mesh:
        return hosts.in_a_row(jax.local_devices())

    @functools.cached_property
    def _on_devices(self) -> dict[str, Any]:
        return jax.device_put(self.files.variables, hosts.whole(self._mesh))


def load(source: str) -> SentenceEncoder:
    """Reads the encoder in a folder or on Hugging Face. The last one stays in memory."""
    return _loaded(sentence_files.locate(source))


@functools.lru_cache(maxsize=1)
def _loaded(location: sentence_files.Location) -> SentenceEncoder:
    return SentenceEncoder(sentence_files.read(location))


def _padded_length(tokens: int) -> int:
    """One of four lengths to each doubling: 4, 8, 12, 16, 20, 24, 28, 32, 40, 48, 56, 64, ..."""
    step = max(1 << max((tokens - 1).bit_length() - 3, 0), 4)
    return -(-tokens // step) * step


@functools.partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("float32")  # A GPU's default would drop digits.
def _apply(architecture: Architecture, variables: Any, tokens: Array, is_token: Array) -> Any:
    return SentenceBert(architecture).apply(variables, tokens, is_token)
