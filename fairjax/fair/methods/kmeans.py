"""Plain k-means, on the rows as they come or on frozen ResNet-50 features. It has no phases."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from fairjax.fair.core import kmeans
from fairjax.fair.core.interface import DataShape, Hyper, Method, Params, Settings, State, Trainer
from fairjax.fair.core.sampling import Data
from fairjax.fair.core.toolkit import Fitted, Toolkit
from fairjax.fair.nets.residual import uncorrected


def defaults(shape: DataShape) -> dict[str, Any]:
    """It reads only what turns distances into confidence."""
    return {"embedding_radius": kmeans.RADIUS}


def start(key: Array, data: Data, settings: Settings) -> Params:
    """All the work: the [p, k] span of the centers, and the [k, k] centers in it."""
    span, centers = kmeans.fit(key, np.asarray(data.x), settings.k, 0, data.weights, data.like)
    return {"encoder": {"span": span}, "centers": centers}


def build(kit: Toolkit) -> Trainer:
    """A trainer that only scales its start."""

    def init(key: Array, data: Data) -> State:
        return State(jnp.int32(0), data.start, (), {})

    def finish(state: State, data: Data, hyper: Hyper) -> Fitted:
        centers = hyper["embedding_radius"] * state.params["centers"]
        return Fitted(state.params["encoder"], centers, dict(hyper), kit)

    return Trainer(init, (), finish)


def projected(variables: Params, x: Array, groups: Array) -> Array:
    """The embedding of a method that has only a "span"."""
    return uncorrected(variables, x, None)


METHOD = Method(
    "kmeans",
    build,
    title="K-means",
    optimizes="These are plain k-means clusters. No notion of fairness was optimized.",
    defaults=defaults,
    fixed={"features": "input"},
    embed=projected,
    start=start,
    structure=Settings,
)
ON_FEATURES = dataclasses.replace(
    METHOD,
    name="resnet",
    title="ResNet",
    optimizes=(
        "These are k-means clusters of ResNet-50 features. No notion of fairness was optimized."
    ),
    fixed={"features": "resnet50"},
)
