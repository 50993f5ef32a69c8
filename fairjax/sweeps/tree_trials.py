"""The one runner of experiments on trees: simulate a release, build a tree, and find its cost.

Sweeps, the comparison of methods and the poster's reproduction differ only in which trials they
list and how they report the costs. Costs are on true weights, so none is private.
"""

import functools
from collections.abc import Callable, Iterator, Sequence, Set
from typing import NamedTuple

import jax
from jax import Array

from fairjax import hierarchy
from fairjax.errors import silenced
from fairjax.hierarchy import api, edges
from fairjax.hierarchy.denoisers.methods import Method
from fairjax.hierarchy.units.mechanism import Mechanism
from fairjax.sweeps import plans

Data = hierarchy.Graph | hierarchy.Baskets

# Two baselines that are built from the true weights, and can stand in a trial as its method.
NO_PRIVACY = "no-privacy"
OUTPUT_PERTURBATION = "output-perturbation"


class TreeTrial(NamedTuple):
    """All that decides one tree of an experiment, apart from the data.

    Attributes:
        key: Split into a key for the noise and a key for the search.
        epsilon: The privacy loss.
        sensitivity: The largest total change in weights, or number of events, that is hidden.
        method: As for `hierarchy.build`. Or `NO_PRIVACY`, for which only the key and the cut
            count; or `OUTPUT_PERTURBATION`, for which only the key and ε do.
        refine: Whether to regraft subtrees. None leaves it to the method.
        protect: The unit of privacy.
        delta: The δ of (ε, δ)-differential privacy.
        cut: As for `hierarchy.build`.
        mechanism: A function in place of Laplace noise, as for `hierarchy.simulate_release`.
    """

    key: Array
    epsilon: float = 1.0
    sensitivity: float = 1.0
    method: Method = "denoised"
    refine: bool | None = None
    protect: str = "weight"
    delta: float = 0.0
    cut: api.Cut = "spectral"
    mechanism: Mechanism | None = None


class TreeRunner:
    """Runs trials on one graph, or on one set of baskets. Its nodes count as public.

    Attributes:
        data: What the releases are simulated from.
        true_graph: What the trees are judged on.
    """

    def __init__(self, data: Data) -> None:
        self.data = data
        self.true_graph = hierarchy.true_graph(data)

    def tree(self, trial: TreeTrial) -> hierarchy.Tree:
        """Builds one trial's tree."""
        noise_key, search_key = jax.random.split(trial.key)
        if trial.method == NO_PRIVACY:
            return hierarchy.build_without_privacy(search_key, self.true_graph, cut=trial.cut)
        if trial.method == OUTPUT_PERTURBATION:
            cut = hierarchy.output_perturbation(trial.epsilon)
            return hierarchy.build_without_privacy(
                noise_key, self.true_graph, refine=False, cut=cut
            )
        release = self._release(noise_key, trial)
        return hierarchy.build(
            search_key, release, trial.method, refine=trial.refine, cut=trial.cut
        )

    def cost(self, trial: TreeTrial) -> float:
        """Builds one trial's tree, and returns its Dasgupta cost on the true weights."""
        return hierarchy.dasgupta_cost(self.tree(trial), self.true_graph)

    def costs_in_chunks(
        self,
        trials: Sequence[TreeTrial],
        devices: Sequence[jax.Device],
        chunk_size: int | None,
        finished: Set[int],
    ) -> Iterator[tuple[int, Callable[[], float]]]:
        """Runs many trials, and vmaps the cuts of those that allow it.

        The costs are those of `cost`, up to rounding. Every host must run the whole iterator.

        Args:
            trials: Trials that make a release, so neither of the two baselines.
            devices: A chunk's trials are split over these.
            chunk_size: The most trials at once. None takes as many as fit in memory.
            finished: The numbers of trials to skip. The chunks are dealt as if there were none, so
                that a resumed sweep gives the same results.

        Yields:
            A trial's number, and a function that finishes its tree and returns the cost. The
            function needs no other host, so one host alone may call it.
        """
        # Trials can share compiled code if they differ only in their key and their noise.
        families: dict[tuple, list[int]] = {}
        for number, trial in enumerate(trials):
            family = trial.method, trial.refine, trial.protect, trial.cut
            families.setdefault(family, []).append(number)

        bytes_for_one = functools.partial(edges.bytes_for_one, self.true_graph.topology)
        for members in families.values():
            for numbers, padded_size in plans.deal(members, devices, chunk_size, bytes_for_one):
                if all(number in finished for number in numbers):
                    continue
                chunk = [trials[number] for number in numbers]
                builders = self._start_chunk(chunk, padded_size, devices)
                for number, builder in zip(numbers, builders, strict=True):
                    if number not in finished:
                        yield number, functools.partial(self._cost_of_built, builder)

    def _start_chunk(
        self, chunk: Sequence[TreeTrial], padded_size: int, devices: Sequence[jax.Device]
    ) -> list[Callable[[], hierarchy.Tree]]:
        """For each trial of one family, a function that finishes its tree."""
        first = chunk[0]
        # Under other units each release has different edges, and other cuts run on the host.
        if first.protect != "weight" or first.cut != "spectral":
            return [functools.partial(self._tree_without_notes, trial) for trial in chunk]
        starts = []
        for trial in chunk:
            noise_key, search_key = jax.random.split(trial.key)
            starts.append((search_key, self._release(noise_key, trial)))
        return api.build_together(starts, first.method, first.refine, padded_size, devices)

    def _tree_without_notes(self, trial: TreeTrial) -> hierarchy.Tree:
        with silenced():  # The notes are about one release, and not about the sweep.
            return self.tree(trial)

    def _cost_of_built(self, builder: Callable[[], hierarchy.Tree]) -> float:
        return hierarchy.dasgupta_cost(builder(), self.true_graph)

    def _release(self, noise_key: Array, trial: TreeTrial) -> hierarchy.Release:
        return hierarchy.simulate_release(
            noise_key,
            self.data,
            trial.epsilon,
            trial.sensitivity,
            protect=trial.protect,
            nodes=None if trial.protect == "weight" else self.data.nodes,
            delta=trial.delta,
            mechanism=trial.mechanism,
        )
