"""Names for topics: the words of a public vocabulary that lie nearest to each noisy center."""

import json
from collections.abc import Sequence

import numpy as np

from fairjax.errors import InputError
from fairjax.fair.deep.nets import sentence_files
from fairjax.fair.inputs.texts import TextEncoder
from fairjax.schema.vectors import unit

_WORDS = 5  # For each topic.
_CANDIDATES = 50
_STEM = 4  # Words that start with as many equal letters say the same.
_USUAL_WORDS = 15_000  # A tokenizer lists its tokens from the commonest down.
_MOST_WORDS = 200_000
_WORD_START = "▁"  # As SentencePiece marks it. WordPiece marks the other pieces, with ##.


def vocabulary_for(encoder: TextEncoder, given: Sequence[str] | None) -> list[str]:
    """Chooses the public words that topics may be named by.

    Args:
        encoder: What embeds the texts.
        given: The user's own words or phrases, if any.

    Returns:
        Those, or else the whole words of the encoder's tokenizer. The default encoder's are of a
        hundred languages, and would name one topic in five of them, so it gets English words.
    """
    if given is not None:
        words = [*dict.fromkeys(filter(None, (str(word).strip() for word in given)))]
        if not 2 <= len(words) <= _MOST_WORDS:
            raise InputError(f"The vocabulary has {len(words):,} words. Give 2 to {_MOST_WORDS:,}.")
        return words
    if encoder.source.partition("@")[0] == sentence_files.DEFAULT:
        ids = json.loads(sentence_files.english_tokenizer().read_bytes())["model"]["vocab"]
    else:
        ids = encoder.network.files.tokenizer.get_vocab()
    tokens = sorted(ids, key=ids.get)
    starts = [token[1:] for token in tokens if token.startswith(_WORD_START)] or tokens
    return [word for word in starts if word.isalpha() and len(word) > 2][:_USUAL_WORDS]


def nearest_words(
    centers: np.ndarray, words: Sequence[str], encoder: TextEncoder
) -> list[list[str]]:
    """Names each topic.

    Args:
        centers: [k, d] the topics' directions from the mean of the texts.
        words: A public vocabulary.
        encoder: What embedded the texts.

    Returns:
        A few words for each topic, the nearest first. Nobody need have written them.
    """
    vectors = encoder(words)
    # Single words share a direction that sentences lack.
    cosines = centers @ unit(vectors - vectors.mean(0)).T
    names = []
    for nearest in np.argsort(-cosines, axis=1)[:, :_CANDIDATES]:
        by_stem: dict[str, str] = {}
        for word in (words[index] for index in nearest):
            by_stem.setdefault(word.lower() if " " in word else word[:_STEM].lower(), word)
        names.append([*by_stem.values()][:_WORDS])
    return names
