"""Equalized confidence with a contrastive encoder: the paper's method, and our additions to it.

It warms up by reconstruction, which aligns the groups; draws near neighbors together; and then
adds the terms on assignments. The paper's recipe has only the last phase, with three terms.
docs/fair-clustering.md gives the reason for each part.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from fairjax._runtime import compiled
from fairjax.errors import InputError
from fairjax.fair import info, sampling
from fairjax.fair.algorithm import DataShape, Settled, usual_min_size
from fairjax.fair.data import Data
from fairjax.fair.deep import mixes, sizes, steps
from fairjax.fair.deep.augmentation import Augmentation
from fairjax.fair.deep.method import (
    EncoderSettings,
    Measured,
    Method,
    Outputs,
    Term,
    usual_defaults,
)
from fairjax.fair.deep.nets.encoders import Decoder, flattened
from fairjax.fair.deep.nets.running import random_params
from fairjax.fair.deep.toolkit import Toolkit
from fairjax.fair.objective import losses
from fairjax.fair.objective.assignment import soft_assignment
from fairjax.fair.objective.queue import Queue, queued_sinkhorn_loss
from fairjax.fair.objective.sinkhorn import sinkhorn_loss
from fairjax.fair.prices import GroupNetworks
from fairjax.fair.rule import Rule
from fairjax.fair.solvers import lloyd, proxy
from fairjax.fair.trainer import Hyper, Phase, State, Trainer, subkey

_NEIGHBOR_SEARCHES = 10  # How many times in a run all rows are embedded afresh, at most.
_MIX_ESTIMATES = 20
_SIZE_ROWS = 4500
_PROXY_ROWS = 8192
_ALIGNMENT_STEPS = 500
_WARMUP_STEPS = 900
_QUEUED_ROWS = 16, 64  # The fewest and the most that the queue keeps for a cell,
_QUEUED_COSTS = 1 << 18  # and between those, as many as make this many pairs of rows.

# The paper's recipe: each addition is turned off.
_PAPER = {
    **dict.fromkeys(("group_norm", "group_negatives", "balanced_batches"), False),
    **dict.fromkeys(("hold_confidence", "estimate_mixes"), False),
    **dict.fromkeys(("unequal_sizes", "correct_groups"), False),
    **dict.fromkeys(("warmup_fraction", "neighbor_fraction", "cross_group_share"), 0.0),
    **dict.fromkeys(("reconstruction_weight", "information_weight"), 0.0),
    **dict.fromkeys(("neighbors", "min_size"), 0),
    "entropy_weight": 0.5,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(EncoderSettings):
    """The phases' shares of the steps, and the additions that are switched on or off."""

    warmup_fraction: float
    neighbor_fraction: float
    neighbors: int
    group_negatives: bool
    hold_confidence: bool
    estimate_mixes: bool
    min_size: int
    unequal_sizes: bool = False
    use_group: bool = False
    sinkhorn_queue: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.warmup_fraction + self.neighbor_fraction >= 1:
            raise InputError(
                "warmup_fraction and neighbor_fraction leave no steps for clustering. Make their "
                "sum less than 1."
            )

    @property
    def needs_groups(self) -> bool:
        return self.group_norm and self.use_group

    @property
    def queue_size(self) -> int:
        return max(self.sinkhorn_queue * self.k * self.num_groups, self.batch_size)

    @property
    def remembers_rows(self) -> bool:
        """Whether a step looks up what was found out about its rows."""
        return bool(self.neighbors or self.estimate_mixes or self.unequal_sizes)

    @property
    def warmup_steps(self) -> int:
        return int(self.steps * self.warmup_fraction)


def defaults(shape: DataShape) -> dict[str, Any]:
    """Returns the recipe's settings for this data."""
    chosen: dict[str, Any] = usual_defaults(shape) | {
        **dict.fromkeys(("recipe", "sinkhorn_lambda", "kernel_width", "sharpening", "use_group")),
        "contrastive_weight": 1.0,
        "temperature": 0.5,
        "sinkhorn_weight": 0.5,
        "sinkhorn_queue": 0,
        # With no more clusters than groups, a clean split of the pictures may be the clusters.
        "correct_groups": shape.image_size is not None and shape.k > shape.num_groups,
        "entropy_weight": 0.1,
        "group_norm": shape.image_size is not None,
        **dict.fromkeys(("group_negatives", "balanced_batches"), True),
        **dict.fromkeys(("hold_confidence", "estimate_mixes"), True),
        "warmup_fraction": 0.0 if shape.frozen_features or shape.pretrained else 0.25,
        "reconstruction_weight": 2.0,
        "neighbor_fraction": 0.4,
        "neighbors": min(max(shape.rows // (500 * shape.k), 2), 4),
        "cross_group_share": 0.2,
        "information_weight": 2.0,
        "unequal_sizes": shape.image_size is not None and shape.k > 2,
        "min_size": usual_min_size(shape),
    }
    if shape.image_size and chosen["warmup_fraction"]:
        # Neighbors and mixes that are found before the groups are aligned pair the wrong classes,
        # and hold them so. A short run therefore gives more steps, and more weight, to aligning.
        lacking = _WARMUP_STEPS / chosen["steps"] - 0.25
        more = min(max(lacking, 0.0), 0.3)
        chosen["warmup_fraction"] = round(0.25 + more, 2)
        chosen["neighbor_fraction"] = round(0.4 - more / 3, 2)
        chosen["reconstruction_weight"] = round(2 + 10 * more, 1) if lacking >= 0 else 1.0
    if shape.frozen_features:  # They align the groups already, and have neighbors to be trusted.
        neighbors = min(max(shape.rows // (12 * shape.k), 2), 16)
        chosen |= {"temperature": 0.15, "neighbors": neighbors, "cross_group_share": 0.0}
        chosen["erase_group"] = shape.recipe != "paper"
        chosen["cached_views"] = 0
    return chosen | _PAPER | _for_paper(shape, chosen) if shape.recipe == "paper" else chosen


def settle(data: Data, config: Mapping[str, Any], open_fields: set[str]) -> Settled:
    """Gives the Sinkhorn term a queue, where a batch has too few rows for its cells."""
    k = config["k"]
    num_groups = len(data.sizes)
    is_small = config["encoder"] == "resnet50" or config["batch_size"] < 4 * k
    if "sinkhorn_queue" not in open_fields or not is_small:
        return Settled()
    fewest, most = _QUEUED_ROWS
    depth = min(max(math.isqrt(_QUEUED_COSTS // (k * math.comb(num_groups, 2))), fewest), most)
    return Settled({"sinkhorn_queue": depth * (depth * k * num_groups > config["batch_size"])})


def _for_paper(shape: DataShape, usual: dict[str, Any]) -> dict[str, Any]:
    """What the paper leaves open. It starts from a pretrained network, and names no views."""
    if shape.frozen_features or shape.pretrained:
        chosen = {"augmentation": Augmentation.byol()._asdict(), "embedding_radius": 6.0}
        chosen |= {"temperature": 1.0, "entropy_weight": 0.1}
        on_features = {"cached_views": 2, "learning_rate": 4e-3, "batch_size": 256, "steps": 300}
        return chosen | (on_features if shape.frozen_features else {"embedding_dim": 128})
    if shape.image_size:  # A small encoder has no weights to start from, so contrast pretrains it.
        return {"augmentation": usual["augmentation"] | {"solarize": 0.2}, "neighbor_fraction": 0.6}
    return {}


def contrastive(structure: Settings, outputs: Outputs, hyper: Hyper) -> Array:
    """Each view must pick out its partner's."""
    groups = jnp.concatenate([outputs.groups, outputs.partner_groups])
    rivals = groups if structure.group_negatives else None
    return losses.contrastive_loss(outputs.anchors, outputs.partners, hyper["temperature"], rivals)


def reconstruction(structure: Settings, outputs: Outputs, hyper: Hyper) -> Array:
    """One decoder, which never sees the group, must give back each view."""
    decoder = Decoder(structure.width, structure.input_shape)
    decoded: Any = decoder.apply({"params": outputs.state.params["decoder"]}, outputs.anchors)
    membership = jax.nn.one_hot(outputs.groups, structure.num_groups)
    return losses.reconstruction_loss(decoded, outputs.views.reshape(decoded.shape), membership)


def sinkhorn(structure: Settings, outputs: Outputs, hyper: Hyper) -> Measured:
    """The paper's fairness term: the groups' confidences must be alike in each cluster."""
    arguments = structure.num_groups, hyper["sinkhorn_lambda"], hyper["kernel_width"]
    hold = losses.hold_spread if structure.hold_confidence else lambda probs: probs
    memory = {}
    if structure.sinkhorn_queue:
        queue = outputs.state.memory["queue"].push(outputs.probs, outputs.groups)
        memory["queue"] = jax.lax.stop_gradient(queue)
        held = queue._replace(probs=hold(queue.probs))
        loss = queued_sinkhorn_loss(held, structure.batch_size, *arguments)
    else:
        # How many of a group's rows it takes. All would be slow with many groups.
        even = -(-structure.batch_size // structure.num_groups)
        capacity = even if structure.balanced_batches else min(4 * even, structure.batch_size)
        loss = sinkhorn_loss(hold(outputs.probs), outputs.groups, *arguments, capacity=capacity)
    return Measured(loss.mean, {"sinkhorn_unconverged": 1.0 - loss.converged}, memory)


def entropy(structure: EncoderSettings, outputs: Outputs, hyper: Hyper) -> Array:
    """The paper's regularizer: assignments must be firm."""
    return losses.entropy_loss(outputs.probs)


def information(structure: Settings, outputs: Outputs, hyper: Hyper) -> Array:
    """How much a view's cluster tells of its partner's. `_schedule` makes it a reward.

    That evens the clusters out. Where they were found to differ in size, each view must instead
    tell the cluster that its row was found in.
    """

    def sharp(view: Array) -> Array:
        probs = soft_assignment(view, outputs.state.params["centers"], hyper["dof"])
        return losses.sharpen(probs, hyper["sharpening"])

    anchors = sharp(outputs.anchors)
    between = losses.mutual_information(anchors, sharp(outputs.partners))
    if not structure.unequal_sizes:
        return between
    targets = outputs.state.memory["unequal_clusters"][outputs.rows]
    of_targets = jnp.log(jnp.take_along_axis(anchors, targets[:, None], 1) + 1e-3).mean()
    return jnp.where(targets[0] < 0, between, of_targets)


def build(kit: Toolkit) -> Trainer:
    """Returns the trainer. Its phases are cut wherever all rows are embedded afresh."""
    structure = kit.structure

    def bound(*terms: Any) -> dict[str, Term]:
        return {term.__name__: functools.partial(term, structure) for term in terms}

    warm = structure.warmup_steps
    joint = warm + int(structure.steps * structure.neighbor_fraction)
    warming = functools.partial(_warmup_schedule, structure)
    later = functools.partial(_schedule, structure)
    step_of = {
        "warmup": kit.step(bound(contrastive, reconstruction), schedule=warming, clustering=False),
        "neighbors": kit.step(bound(contrastive), clustering=False),
        "joint": kit.step(bound(contrastive, sinkhorn, entropy, information), schedule=later),
    }
    every = max(structure.steps // _NEIGHBOR_SEARCHES, 1)
    searches = range(warm, structure.steps, every) if structure.neighbors else range(0)
    # Half of these fall on a search, and share its pass over the rows.
    halves = (warm + turn * every // 2 for turn in range(-_MIX_ESTIMATES, _MIX_ESTIMATES))
    # Once the embeddings have gathered into k clusters, they would only confirm their own errors.
    last = max(joint, structure.steps // 2)
    estimates = {s for s in halves if structure.estimate_mixes and every <= s <= last}
    cuts = {0, warm, joint, *searches, *estimates, structure.steps}
    phases = []
    for first, end in itertools.pairwise(sorted(cuts)):
        name = "warmup" if first < warm else "neighbors" if first < joint else "joint"
        due = first in estimates, first in searches, first == joint
        enter = functools.partial(_enter, kit, *due) if any(due) else kit.keep
        phases.append(Phase(name, end - first, enter, step_of[name]))
    return Trainer(functools.partial(_init, kit), tuple(phases), functools.partial(_finish, kit))


def _init(kit: Toolkit, key: Array, data: Data) -> State:
    structure = kit.structure
    more = {}
    if structure.warmup_steps:
        decoder = Decoder(structure.width, structure.input_shape)
        decoder_key = jax.random.split(subkey(key, "init"))[1]
        more["decoder"] = random_params(decoder, decoder_key, (structure.embedding_dim,))
    memory: dict[str, Any] = (
        {"members": jnp.asarray(data.members)} if structure.estimate_mixes else {}
    )
    if structure.unequal_sizes:
        memory["unequal_clusters"] = jnp.full(len(data.x), -1)
    if structure.sinkhorn_queue:  # It is filled when the centers are placed.
        size = structure.queue_size
        memory["queue"] = Queue(jnp.zeros((size, structure.k)), jnp.zeros(size, jnp.int32))
    return kit.init(key, data, **more)._replace(memory=memory)


def _enter(
    kit: Toolkit,
    estimates: bool,
    searches: bool,
    places: bool,
    key: Array,
    state: State,
    data: Data,
    hyper: Hyper,
) -> State:
    drawn = mixes.as_drawn(state, data)
    memory = dict(state.memory)
    variables = kit.freeze(state.params["encoder"], drawn)
    embeddings = kit.embed(variables, data)
    if data.sampled_rows is not None and kit.structure.remembers_rows:
        memory["sample"] = variables, embeddings
    if estimates:
        mixes_key = subkey(key, "mixes", state.step)
        memory["members"] = mixes.members(mixes_key, embeddings, data, drawn, kit.structure.k)
    if searches:
        memory["embeddings"] = embeddings
    if places:
        centers = kit.centers(key, embeddings, drawn, hyper)
        if kit.structure.unequal_sizes:
            sizes_key = subkey(key, "centers", 1)
            centers, clusters = _unequal(sizes_key, embeddings, drawn, centers, hyper)
            memory["unequal_clusters"] = clusters
        if kit.structure.sinkhorn_queue:
            queue_key = subkey(key, "centers", 2)
            memory["queue"] = _first_queue(kit, queue_key, embeddings, drawn, centers, hyper)
        state = state._replace(params=state.params | {"centers": centers})
    return state._replace(memory=memory)


@functools.partial(compiled.jit, static_argnums=0)
def _first_queue(
    kit: Toolkit, key: Array, embeddings: Array, data: Data, centers: Array, hyper: Hyper
) -> Queue:
    """Assignments of rows that are drawn as batches are, so that the first step has a signal."""
    structure = kit.structure
    quantiles = jax.random.uniform(key, (structure.queue_size,))
    rows = sampling.rows_at(data, quantiles, structure.balanced_batches)
    probs = kit.assign(hyper["embedding_radius"] * embeddings[rows], centers, hyper)
    return Queue(probs, data.groups[rows])


@compiled.jit
def _unequal(
    key: Array, embeddings: Array, data: Data, centers: Array, hyper: Hyper
) -> tuple[Array, Array]:
    """The centers and the [n] clusters of `sizes.unequal`; or these centers, and -1."""
    radius = hyper["embedding_radius"]
    points = embeddings[sampling.representative_rows(data, min(len(data.x), _SIZE_ROWS), False)]
    clusters, is_better = sizes.unequal(key, points, centers / radius)
    means = lloyd.means(radius * points, clusters, centers, jnp.ones(len(points)))
    every = jax.lax.map(lambda row: clusters[(points @ row).argmax()], embeddings, batch_size=1024)
    return jnp.where(is_better, means, centers), jnp.where(is_better, every, -1)


def _finish(kit: Toolkit, state: State, data: Data, hyper: Hyper) -> Rule:
    """A model that normalizes by group also learns to estimate it, for rows that lack it."""
    rule = kit.with_min_size(kit.finish(state, data, hyper), data)
    if not kit.structure.group_norm:
        return rule
    network = dataclasses.replace(rule.embedding, group_networks=_group_networks(data))  # type: ignore[type-var]
    return dataclasses.replace(rule, embedding=network)


@compiled.jit
def _group_networks(data: Data) -> GroupNetworks:
    rows = sampling.representative_rows(data, min(len(data.x), _PROXY_ROWS), balanced=True)
    x = flattened(data.x[rows])
    return proxy.fit_networks(jax.random.key(0), x, data.groups[rows], len(data.sizes))[0]


def _schedule(structure: Settings, hyper: Hyper, step: Array) -> Hyper:
    hyper = steps.cosine_decay(hyper, step, structure.steps)
    return {**hyper, "information_weight": -hyper["information_weight"]}


def _warmup_schedule(structure: Settings, hyper: Hyper, step: Array) -> Hyper:
    # Contrast would fix each group's layout before reconstruction had aligned the layouts.
    contrast = jnp.clip(4 * step / max(structure.warmup_steps, 1) - 1, 0, 1)
    # Erased and re-toned views keep the groups from aligning, so they wait until that is done.
    harsh = jnp.clip(step / _ALIGNMENT_STEPS - 1, 0, 1)
    return {
        **steps.cosine_decay(hyper, step, structure.steps),
        "contrastive_weight": hyper["contrastive_weight"] * contrast,
        **{name: harsh * hyper[name] for name in ("augmentation.erase", "augmentation.tone")},
    }


METHOD = Method(
    "contrastive",
    build,
    title="Equalized confidence",
    optimizes=info.EQUAL_CONFIDENCE,
    fairness="confidence",
    defaults=defaults,
    structure=Settings,
    settle=settle,
    streams=True,
)
