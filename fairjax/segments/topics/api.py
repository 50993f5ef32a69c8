"""`publish_topics` and its simulation, which read rows; and `Topics`, which never does."""

import dataclasses
import secrets
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy.spatial import distance

from fairjax import fair, hierarchy
from fairjax._runtime import stages
from fairjax._runtime.storage import PathLike
from fairjax.fair import info
from fairjax.fair.embeddings import Projection
from fairjax.fair.inputs.column import Column
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.rule import RADIUS, USUAL_HYPER, Rule
from fairjax.fair.solvers import kmeans
from fairjax.privacy import budget as budgets
from fairjax.privacy import gaussian, guarantee, noise
from fairjax.privacy.budget import Budget
from fairjax.segments import ward
from fairjax.segments.api import checked_terms
from fairjax.segments.topics import names, reading, search
from fairjax.segments.topics.reading import Source
from fairjax.segments.topics.search import Released

MOST_TOPICS = 200

_TITLE_WORDS = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Topics:
    """The topics of texts or vectors, all of which may be published.

    Attributes:
        source: The column that was read, and its encoder.
        released: The noisy arrays.
        words: For each topic, the public words that are nearest to it. Vectors have none.
        privacy: The guarantee; the content of privacy.json.
    """

    source: Source = dataclasses.field(repr=False)
    released: Released = dataclasses.field(repr=False)
    words: list[list[str]] = dataclasses.field(repr=False)
    privacy: dict[str, Any]

    @property
    def sizes(self) -> np.ndarray:
        """[k] noisy numbers of rows, the largest first."""
        return np.maximum(self.released.sizes, 0)

    @property
    def titles(self) -> list[str]:
        """Each topic's number and first words."""
        return [
            f"{topic}: {', '.join(words[:_TITLE_WORDS])}" if words else str(topic)
            for topic, words in enumerate(self.words)
        ]

    @property
    def tree(self) -> hierarchy.Tree:
        """Ward's merges of the topics."""
        linkage = ward.linkage(self.released.centers, self.sizes + 1)
        return hierarchy.Tree(linkage, tuple(self.titles), self.privacy)

    @property
    def model(self) -> fair.Model:
        """The rule that gives a row the topic of the nearest direction, for `fair.assign`."""
        field, encoder = self.source
        column = Column(
            name=field.name,
            kind=str(field.kind),
            scale=1.0,
            mean=tuple(self.released.mean.tolist()),
            known=None,
            text_encoder=encoder,
            has_unit_length=encoder is None,
        )
        shares = (self.sizes + 1e-9) / np.sum(self.sizes + 1e-9)
        return fair.Model(
            config=info.config_of_release(len(shares), is_balanced=False, min_ratio=0.8),
            rule=_rule(self.released.centers),
            info=fair.FitInfo.of_release(
                False, shares=tuple(shares.round(4).tolist()), is_safe=self.privacy["private"]
            ),
            preprocessor=TablePreprocessor((column,), self.source.schema),
            group_names=("all",),
        )


def publish_topics(
    x: Any,
    k: int,
    epsilon: float,
    delta: float,
    *,
    text: str | None = None,
    vector: str | None = None,
    text_encoder: str | None = None,
    vocabulary: Sequence[str] | None = None,
    budget: Budget | PathLike | None = None,
    person: str | None = None,
    one_row_each: bool = False,
) -> Topics:
    """Releases k topics of texts or vectors under (ε, δ), which hide any one row or `person`.

    The noise is drawn exactly, from the operating system's entropy. Each call spends ε again.
    Warnings tell how many rows were blank or long, and a table with no value is refused. Neither is
    private.

    Args:
        x: A table. A list of texts or [n, d] vectors stands for a table of that one column.
        k: The number of topics, up to 200.
        epsilon: The privacy loss; smaller is more private.
        delta: Far below 1 / the number of rows, such as 1e-6.
        text: The column of texts.
        vector: Or else the column of vectors. Each must have been made from its own row alone.
        text_encoder: A sentence encoder's name on Hugging Face, or its folder.
        vocabulary: Public words or phrases to name the topics by; by default English words.
        budget: An account, or its file. It is charged before any noise is drawn.
        person: The column that tells people apart. Only each one's first row is used.
        one_row_each: Go on without `person`, though a column that looks like an id repeats.

    Returns:
        The topics' sizes, words, tree, model and guarantee, all of which may be published.

    Raises:
        InputError: If the terms or the table are refused. No ε has then been spent.
        BudgetError: If the budget can't take the release.

    >>> topics = segments.publish_topics(x, k=3, epsilon=4.0, delta=1e-6, vector="embedding")
    >>> fair.assign(topics.model, {"embedding": [x[0]]}).shape
    (1, 3)
    """
    terms = checked_terms(k, epsilon, delta, person=person, most=MOST_TOPICS)
    guarantee.check_private(terms)
    if budget is not None:
        Budget(budget).check(terms)  # Embedding may take long.
    source = reading.source_of(text, vector, text_encoder)
    words = source.encoder and names.vocabulary_for(source.encoder, vocabulary)
    vectors = reading.private_vectors(x, source, person, one_row_each)

    answer = gaussian.Secure(terms.epsilon, terms.delta)
    release_id = secrets.token_hex(16)
    if budget is not None:
        Budget(budget).spend(terms, release_id)
    with budgets.after_charge(budget, terms), stages.stage("Finding private topics"):
        released = search.release(np.random.default_rng(0), vectors, k, answer)
        privacy = guarantee.statement(terms, noise.SECURE_NOISE, True, release_id, "topics")
        return _named(source, released, words, privacy | {"rho": answer.rho})


def simulate_topics(
    key: Array,
    x: Any,
    k: int,
    epsilon: float,
    delta: float,
    *,
    text: str | None = None,
    vector: str | None = None,
    text_encoder: str | None = None,
    vocabulary: Sequence[str] | None = None,
) -> Topics:
    """Runs `publish_topics` with noise from a key, for experiments. It protects nothing.

    Args:
        key: Draws the noise, and seeds the search.
        x: A table, a list of texts, or [n, d] vectors.
        k: The number of topics.
        epsilon: The ε whose noise is simulated.
        delta: The δ whose noise is simulated.
        text: The column of texts.
        vector: Or else the column of vectors.
        text_encoder: A sentence encoder's name on Hugging Face, or its folder.
        vocabulary: Words or phrases to name the topics by.

    Returns:
        Topics that are marked as not private.
    """
    terms = checked_terms(k, epsilon, delta, most=MOST_TOPICS)
    source = reading.source_of(text, vector, text_encoder)
    words = source.encoder and names.vocabulary_for(source.encoder, vocabulary)
    vectors = reading.private_vectors(x, source, None, one_row_each=True)
    noise_key, search_key = jax.random.split(key)
    rng = np.random.default_rng(int(jax.random.bits(search_key)))
    released = search.release(rng, vectors, k, gaussian.Simulated(noise_key, epsilon, delta))
    privacy = guarantee.statement(terms, noise.SIMULATED_NOISE, False, None, "topics")
    return _named(source, released, words, privacy)


def _named(source: Source, released: Released, words: Any, privacy: dict[str, Any]) -> Topics:
    nearest: list[list[str]] = [[] for _ in released.centers]
    if source.encoder:
        nearest = names.nearest_words(released.centers, words, source.encoder)
    return Topics(source, released, nearest, privacy | {"least_size": round(released.least_size)})


def _rule(centers: np.ndarray) -> Rule:
    """All centers have one length, so the nearest has the largest product with a centered row."""
    span = kmeans.span_of(centers)
    gaps = distance.squareform(distance.pdist(centers)) + 2 * np.eye(len(centers))
    unit = max(np.median(gaps.min(1)) / 2, 1e-3)
    length = 0.6  # About how far a member lies along its topic's direction.
    return Rule(
        embedding=Projection((span / (length * unit)).astype(np.float32)),
        centers=(RADIUS * centers @ span / unit).astype(np.float32),
        hyper=USUAL_HYPER,
    )
