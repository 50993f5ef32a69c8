"""BERT (Devlin et al., 2019) as a sentence encoder (Reimers and Gurevych, 2019)."""

import dataclasses
import math

import jax.numpy as jnp
from flax import linen as nn
from jax import Array


@dataclasses.dataclass(frozen=True)
class Architecture:
    """The sizes of one model of the family.

    Attributes:
        layers: The number of transformer layers.
        heads: Attention heads in each.
        hidden: Units in each layer's feed-forward part.
        epsilon: Added to the variance in layer normalization.
        pools_first: Whether a sentence is its first token, and not the mean of its tokens.
    """

    layers: int
    heads: int
    hidden: int
    epsilon: float
    pools_first: bool


class SentenceBert(nn.Module):
    """The layers above the table of word vectors, which is too large to be worth a device."""

    architecture: Architecture

    @nn.compact
    def __call__(self, tokens: Array, is_token: Array) -> Array:
        """Embeds sentences.

        Args:
            tokens: [n, length, d] the sums of the vectors of each token and of its position.
            is_token: [n, length] False for padding.

        Returns:
            [n, d] embeddings of unit length.
        """
        architecture = self.architecture
        layers = nn.scan(
            _Layer,
            variable_axes={"params": 0},
            split_rngs={"params": True},
            in_axes=nn.broadcast,
            length=architecture.layers,
        )
        x = _normalized(tokens, architecture, "norm")
        x, _ = layers(architecture, name="layers")(x, is_token)
        pooled = x[:, 0] if architecture.pools_first else jnp.sum(x * is_token[..., None], axis=1)
        return pooled / jnp.linalg.norm(pooled, axis=1, keepdims=True)


class _Layer(nn.Module):
    architecture: Architecture

    @nn.compact
    def __call__(self, x: Array, is_token: Array) -> tuple[Array, None]:
        architecture = self.architecture
        n, length, width = x.shape
        x = x.reshape(n * length, width)
        query, key, value = (
            nn.Dense(width, name=name)(x).reshape(n, length, architecture.heads, -1).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(2, 3) / math.sqrt(query.shape[-1])
        attention = nn.softmax(jnp.where(is_token[:, None, None], scores, -jnp.inf))
        attended = (attention @ value).swapaxes(1, 2).reshape(x.shape)
        x = _normalized(x + nn.Dense(width, name="mix")(attended), architecture, "norm1")

        hidden = nn.gelu(nn.Dense(architecture.hidden, name="fc1")(x), approximate=False)
        x = _normalized(x + nn.Dense(width, name="fc2")(hidden), architecture, "norm2")
        return x.reshape(n, length, width), None


def _normalized(x: Array, architecture: Architecture, name: str) -> Array:
    return nn.LayerNorm(architecture.epsilon, use_fast_variance=False, name=name)(x)
