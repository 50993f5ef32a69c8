"""Equalized confidence, our method. docs/fair-clustering.md gives the reason for each part.

It warms up by reconstruction, which aligns the groups; draws near neighbors together; and then
adds the terms on assignments. The paper's recipe has only the last phase, with three terms. An
encoder that starts as k-means, or as a mixture that aligns the groups, is only corrected, in one
phase too.
"""

import dataclasses
import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from fairjax.fair.core import kmeans, mixes, optimizers, passes
from fairjax.fair.core.interface import DataShape, Method, Phase, State, Structure, Trainer
from fairjax.fair.core.keys import subkey
from fairjax.fair.core.sampling import Data
from fairjax.fair.core.toolkit import Fitted, Toolkit
from fairjax.fair.methods.defaults import usual_defaults, usual_min_size
from fairjax.fair.nets.decoders import Decoder
from fairjax.fair.nets.encoders import uncorrected
from fairjax.fair.nets.running import random_params
from fairjax.fair.objective import histograms, losses
from fairjax.fair.objective.sinkhorn import sinkhorn_loss
from fairjax.fair.objective.terms import Hyper, Outputs, Term
from fairjax.fair.pricing import rule

_NEIGHBOR_SEARCHES = 10  # How many times in a run all rows are embedded afresh, at most.
_MIX_ESTIMATES = 20
_ALIGNMENT_STEPS, _WARMUP_STEPS = 500, 900

# The default recipe's additions, each turned off.
_PAPER = {
    **dict.fromkeys(("group_norm", "group_negatives", "balanced_batches"), False),
    **dict.fromkeys(("warmup_fraction", "neighbor_fraction", "cross_group_share"), 0.0),
    **{"reconstruction_weight": 0.0, "information_weight": 0.0, "neighbors": 0},
    "min_size": 0,
    **{"hold_confidence": False, "entropy_weight": 0.5},
    **dict.fromkeys(("estimate_mixes", "erase_group", "align_groups"), False),
}


def defaults(shape: DataShape) -> dict[str, Any]:
    """The recipe's settings for this data."""
    shared: dict[str, Any] = {
        "sinkhorn_weight": 0.5,
        "balanced_batches": True,
        "hold_confidence": True,
        "min_size": usual_min_size(shape),
    }
    shared |= dict.fromkeys(("recipe", "sinkhorn_lambda", "kernel_width"))
    own = _for_correction(shape) if shape.from_kmeans else _for_contrast(shape)
    chosen = own | shared | ({"erase_group": True} if shape.frozen_features else {})
    if shape.recipe == "paper":
        chosen |= {name: value for name, value in _PAPER.items() if name in chosen}
    return chosen


def _for_contrast(shape: DataShape) -> dict[str, Any]:
    chosen: dict[str, Any] = usual_defaults(shape) | {
        "contrastive_weight": 1.0,
        "temperature": 0.5,
        "entropy_weight": 0.1,
        "group_norm": shape.image_size is not None,
        "group_negatives": True,
        "estimate_mixes": True,
        "warmup_fraction": 0.0 if shape.frozen_features or shape.pretrained else 0.25,
        "reconstruction_weight": 2.0,
        "neighbor_fraction": 0.4,
        "neighbors": min(max(shape.rows // (500 * shape.k), 2), 4),
        "cross_group_share": 0.2,
        "information_weight": 2.0,
        "sharpening": None,
    }
    if shape.image_size and chosen["warmup_fraction"] and not shape.equal_mixes:
        # Mixes that are estimated before the groups are aligned pair the wrong classes, and then
        # hold them so. A short run therefore gives more of its steps, and more weight, to that.
        more = min(max(_WARMUP_STEPS / chosen["steps"] - 0.25, 0), 0.3)
        chosen["warmup_fraction"] = round(0.25 + more, 2)
        chosen["neighbor_fraction"] = round(0.4 - more / 3, 2)
        chosen["reconstruction_weight"] = round(2 + 10 * more, 1)
    if shape.frozen_features:  # They align the groups already, and have neighbors to be trusted.
        neighbors = min(max(shape.rows // (12 * shape.k), 2), 16)
        chosen |= {"temperature": 0.15, "neighbors": neighbors, "cross_group_share": 0.0}
    return chosen


def _for_correction(shape: DataShape) -> dict[str, Any]:
    """Only the Sinkhorn term has cause to move the encoder away from k-means."""
    usual = {name: value for name, value in usual_defaults(shape).items() if name != "augmentation"}
    usual |= {"steps": 500, "width": 64}
    if shape.rows >= 4096 and not shape.no_caution:
        # A cautious correction has not far to go, and batches of thousands point the way well.
        usual |= {"width": 32, "learning_rate": 0.015}
    return usual | {
        "embedding_dim": shape.k,
        "embedding_radius": kmeans.RADIUS,
        # A row has k² offsets.
        "batch_size": max(min(2 * shape.rows, 8192, 2**27 // shape.k**2), 256),
        "entropy_weight": 0.0,
        "displacement_weight": None,
        # A gap between two cells is the likelier to be chance, the fewer rows they have.
        "caution": 12 * shape.k * shape.num_groups / shape.rows,
        "align_groups": None if shape.image_size is None else False,  # None: the rows decide.
        "use_group": None,
    }


def contrastive(structure: Structure, outputs: Outputs, hyper: Hyper) -> Array:
    """Each view must pick out its partner's."""
    groups = jnp.concatenate([outputs.groups, outputs.partner_groups])
    rivals = groups if structure.group_negatives else None
    return losses.contrastive_loss(outputs.anchors, outputs.partners, hyper["temperature"], rivals)


def reconstruction(structure: Structure, outputs: Outputs, hyper: Hyper) -> Array:
    """One decoder, which never sees the group, must give back each view."""
    decoder = Decoder(structure.width, structure.input_shape)
    decoded = jnp.asarray(
        decoder.apply({"params": outputs.state.params["decoder"]}, outputs.anchors)
    )
    membership = jax.nn.one_hot(outputs.groups, structure.num_groups)
    return losses.reconstruction_loss(decoded, outputs.views.reshape(decoded.shape), membership)


def sinkhorn(structure: Structure, outputs: Outputs, hyper: Hyper) -> Array:
    """The paper's fairness term: the groups' confidences must be alike in each cluster."""
    probs = losses.hold_spread(outputs.probs) if structure.hold_confidence else outputs.probs
    # How many of a group's rows it takes. All would be slow with many groups.
    even = -(-structure.batch_size // structure.num_groups)
    capacity = even if structure.balanced_batches else min(4 * even, structure.batch_size)
    numbers = hyper["sinkhorn_lambda"], hyper["kernel_width"]
    return sinkhorn_loss(
        probs, outputs.groups, structure.num_groups, *numbers, capacity=capacity
    ).mean


def binned_sinkhorn(structure: Structure, outputs: Outputs, hyper: Hyper) -> Array:
    """`sinkhorn` on histograms, for batches of thousands of rows."""
    k, num_groups = structure.k, structure.num_groups
    confidence, clusters = outputs.probs.max(1), outputs.probs.argmax(1)
    if structure.hold_confidence:
        confidence = histograms.hold_spread(confidence, clusters, k)
    counts = histograms.count(confidence, clusters * num_groups + outputs.groups, k * num_groups)
    return histograms.histogram_sinkhorn_loss(
        counts.reshape(k, num_groups, -1), hyper["sinkhorn_lambda"], hyper["kernel_width"]
    )


def entropy(structure: Structure, outputs: Outputs, hyper: Hyper) -> Array:
    """The paper's regularizer: assignments must be firm."""
    return losses.entropy_loss(outputs.probs)


def information(structure: Structure, outputs: Outputs, hyper: Hyper) -> Array:
    """How much a view's cluster tells of its partner's. `_schedule` makes it a reward."""

    def sharp(view: Array) -> Array:
        probs = losses.soft_assignment(view, outputs.state.params["centers"], hyper["dof"])
        return losses.sharpen(probs, hyper["sharpening"])

    return losses.mutual_information(sharp(outputs.anchors), sharp(outputs.partners))


def displacement(structure: Structure, outputs: Outputs, hyper: Hyper) -> Array:
    """No row may move further from where it started than need be."""
    membership = structure.membership(outputs.groups)
    origins = uncorrected(outputs.state.params["encoder"], outputs.x, membership)
    return histograms.displacement_loss(outputs.embeddings / hyper["embedding_radius"], origins)


def build(kit: Toolkit) -> Trainer:
    """The phases, each cut wherever the neighbors are sought or the mixes estimated afresh."""
    structure, finish = kit.structure, functools.partial(_finish, kit)

    def bound(**terms: Any) -> dict[str, Term]:
        return {name: functools.partial(term, structure) for name, term in terms.items()}

    if kit.network.from_kmeans:
        terms = bound(sinkhorn=binned_sinkhorn, entropy=entropy, displacement=displacement)
        schedule = functools.partial(_cautious_schedule, structure)
        step = kit.step(terms, schedule=schedule, held=("centers", "span", "alignment"))
        return Trainer(kit.init, (Phase("joint", structure.steps, _scale, step),), finish)

    warm, joint = structure.warmup_steps, structure.warmup_steps + structure.neighbor_steps
    steps = {
        "warmup": kit.step(
            bound(contrastive=contrastive, reconstruction=reconstruction),
            schedule=functools.partial(_warmup_schedule, structure),
            clustering=False,
        ),
        "neighbors": kit.step(bound(contrastive=contrastive), clustering=False),
        "joint": kit.step(
            bound(
                contrastive=contrastive, sinkhorn=sinkhorn, entropy=entropy, information=information
            ),
            schedule=functools.partial(_schedule, structure),
        ),
    }
    every = max(structure.steps // _NEIGHBOR_SEARCHES, 1)
    searches = range(warm, structure.steps, every) if structure.neighbors else range(0)
    # Half of these fall on a search, and share its pass over the rows.
    halves = (warm + turn * every // 2 for turn in range(-_MIX_ESTIMATES, _MIX_ESTIMATES))
    # Once the embeddings have gathered into k clusters, they would only confirm their own errors.
    last = max(joint, structure.steps // 2)
    estimates = {s for s in halves if structure.estimate_mixes and every <= s <= last}
    phases, cuts = [], {0, warm, joint, *searches, *estimates, structure.steps}
    for first, end in itertools.pairwise(sorted(cuts)):
        name = "warmup" if first < warm else "neighbors" if first < joint else "joint"
        due = first in estimates, first in searches, first == joint
        enter = functools.partial(_enter, kit, *due) if any(due) else kit.keep
        phases.append(Phase(name, end - first, enter, steps[name]))
    return Trainer(functools.partial(_init, kit), tuple(phases), finish)


def _init(kit: Toolkit, key: Array, data: Data) -> State:
    structure, more = kit.structure, {}
    if structure.warmup_steps:
        decoder = Decoder(structure.width, structure.input_shape)
        own_key = jax.random.split(subkey(key, "init"))[1]
        more["decoder"] = random_params(decoder, own_key, (structure.embedding_dim,))
    memory = {"members": jnp.asarray(data.members)} if structure.estimate_mixes else {}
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
    drawn, memory = mixes.as_drawn(state, data), dict(state.memory)
    embeddings = passes.embed(kit, passes.freeze(kit, state.params["encoder"], drawn), data)
    if estimates:
        own_key = subkey(key, "mixes", state.step)
        memory["members"] = mixes.members(own_key, embeddings, data, drawn, kit.structure.k)
    if searches:
        memory["embeddings"] = embeddings
    if places:
        centers = kit.centers(key, embeddings, drawn, hyper)
        state = state._replace(params=state.params | {"centers": centers})
    return state._replace(memory=memory)


def _finish(kit: Toolkit, state: State, data: Data, hyper: Hyper) -> Fitted:
    fitted = kit.finish(state, data, hyper)
    if not (min_size := kit.structure.min_size):
        return fitted
    embeddings = passes.embed(kit, fitted.variables, data)
    pricing = rule.for_sizes(embeddings, fitted.centers / hyper["embedding_radius"], min_size)
    return dataclasses.replace(fitted, pricing=pricing)


def _scale(key: Array, state: State, data: Data, hyper: Hyper) -> State:
    centers = hyper["embedding_radius"] * state.params["centers"]
    return state._replace(params=state.params | {"centers": centers})


def _schedule(structure: Structure, hyper: Hyper, step: Array) -> Hyper:
    hyper = optimizers.cosine_decay(hyper, step, structure.steps)
    return {**hyper, "information_weight": -1 * hyper["information_weight"]}


def _cautious_schedule(structure: Structure, hyper: Hyper, step: Array) -> Hyper:
    hyper = optimizers.cosine_decay(hyper, step, structure.steps)
    return {**hyper, "displacement_weight": hyper["displacement_weight"] + hyper["caution"]}


def _warmup_schedule(structure: Structure, hyper: Hyper, step: Array) -> Hyper:
    # Contrast would fix each group's layout before reconstruction had aligned the layouts.
    contrast = jnp.clip(4 * step / max(structure.warmup_steps, 1) - 1, 0, 1)
    # Erased and re-toned views keep the groups from aligning, so they wait until that is done.
    harsh = jnp.clip(step / _ALIGNMENT_STEPS - 1, 0, 1)
    return {
        **optimizers.cosine_decay(hyper, step, structure.steps),
        "contrastive_weight": hyper["contrastive_weight"] * contrast,
        **{name: harsh * hyper[name] for name in ("augmentation.erase", "augmentation.tone")},
    }


METHOD = Method(
    "equalized",
    build,
    title="Equalized confidence",
    optimizes=(
        "These clusters were optimized for equal confidence: within each cluster, every group "
        "should be assigned as surely as any other."
    ),
    defaults=defaults,
    corrects_kmeans=True,
)
