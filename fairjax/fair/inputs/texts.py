"""A text as a vector: what it means to a sentence encoder, and how it is spelled.

The encoder knows little of a dialect, but a dialect shares runs of letters with its standard
language. So the spelling is a hashed set of the text's runs of four characters (Weinberger et al.,
2009). Neither part is fitted, so a text's vector depends on that text alone.
"""

import dataclasses
import math
import unicodedata
from collections.abc import Sequence

import numpy as np

from fairjax.errors import InputError
from fairjax.fair.deep.nets.sentence_files import DEFAULT
from fairjax.fair.inputs import sentences

SPELLING_WIDTH = 1024

_SPELLING_SHARE = 0.6  # Of a vector's squared length.
_RUN = 4  # Characters.
_SPELLED_CHARACTERS = 2000  # Of each text.
_TEXTS_AT_ONCE = 8192


@dataclasses.dataclass(frozen=True)
class TextEncoder:
    """How a column's texts become unit vectors. A model stores this, and not the weights.

    Attributes:
        source: The sentence encoder's folder, or its name on Hugging Face with its revision.
        checksum: Of the sentence encoder's files.
        spelling_width: How many entries the spelling takes, after the meaning's; or 0.
    """

    source: str
    checksum: str
    spelling_width: int = 0

    @classmethod
    def of(cls, source: str | None, has_spelling: bool = False) -> "TextEncoder":
        """Pins the encoder in a folder or on Hugging Face; by default a multilingual one."""
        files = sentences.load(source or DEFAULT).files
        return cls(files.source, files.checksum, SPELLING_WIDTH * has_spelling)

    @property
    def network(self) -> sentences.SentenceEncoder:
        """The sentence encoder, if its files are those that were pinned."""
        network = sentences.load(self.source)
        if network.files.checksum != self.checksum:
            raise InputError(
                f"{self.source} is not the sentence encoder that the model was made with. Name a "
                "copy of that one with --text-encoder."
            )
        return network

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Returns the [n, width] float32 unit vectors of texts."""
        meanings = self.network(texts)
        if not self.spelling_width:
            return meanings
        width = meanings.shape[1]
        vectors = np.empty((len(texts), width + self.spelling_width), np.float32)
        vectors[:, :width] = math.sqrt(1 - _SPELLING_SHARE) * meanings
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            rows = slice(start, start + _TEXTS_AT_ONCE)
            spellings = _spellings(texts[rows], self.spelling_width)
            vectors[rows, width:] = math.sqrt(_SPELLING_SHARE) * spellings
        return vectors

    def count_long(self, texts: Sequence[str]) -> int:
        """Counts the texts of which the sentence encoder reads only the beginning."""
        network = self.network
        may_be_long = [text for text in texts if len(text) >= network.most_tokens // 4]
        return sum(len(ids) == network.most_tokens for ids in network.tokens(may_be_long))


def _spellings(texts: Sequence[str], width: int) -> np.ndarray:
    from sklearn.feature_extraction import FeatureHasher
    from sklearn.preprocessing import normalize

    hasher = FeatureHasher(width, input_type="string", dtype=np.float32)
    return normalize(hasher.transform(map(_runs, texts))).toarray()


def _runs(text: str) -> set[str]:
    """The runs of characters within a text's words, each word with a space at both ends."""
    words = unicodedata.normalize("NFKC", text[:_SPELLED_CHARACTERS]).lower().split()
    return {
        padded[start : start + _RUN]
        for padded in (f" {word} " for word in words)
        for start in range(max(len(padded) - _RUN, 0) + 1)
    }
