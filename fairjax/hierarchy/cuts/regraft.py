"""Local search on Dasgupta's cost: lift a subtree, and graft it where it costs least.

Take a subtree S of s leaves out of the tree, and write A(x) for the weight between S and the
leaves under x, and W(x) for the weight that x splits. Up to a constant, grafting S above v costs

    A(v) (|v| + s) + sum over v's ancestors a of [s W(a) + (A(a) - A(a')) (|a| + s)],

where a' is the child of a towards v. The best v lies on a path from a neighbor of S to the root,
so one walk along those paths prices every candidate.
"""

import numpy as np
from scipy import sparse

from fairjax.hierarchy import merges as merge_lists
from fairjax.hierarchy.merges import compiled

# Annealing is given this many steps of work, a pass costing about m log n + n².
_ANNEALING_WORK = 5e7
_MAX_PASSES = 600
_ANNEALING_RUNS = 3
_FIRST_TEMPERATURE = 0.05
_LAST_TEMPERATURE = 0.001
_DESCENT = np.zeros(20)  # The temperatures of passes that only go downhill.

# One record a node, half a cache line long: the search waits for memory, not for arithmetic.
_NODE = np.dtype(
    [
        ("parent", np.int32),  # -1 for a root.
        ("size", np.int32),  # The number of leaves under it.
        ("slot", np.int32),  # Place among the candidates while a subtree is priced, or else -1.
        ("left", np.int32),
        ("right", np.int32),
        ("is_lifted", np.int32),  # Whether it is a leaf of the subtree that is being priced.
        ("split", np.float64),  # W
    ],
    align=True,
)
# A node above which the lifted subtree could be grafted. Parents are listed before their children.
_CANDIDATE = np.dtype(
    [
        ("node", np.int32),
        ("parent_slot", np.int32),
        ("size", np.float64),
        ("split", np.float64),  # W
        ("attached", np.float64),  # A
        ("price", np.float64),  # The cost of grafting here, less that of grafting above the root.
    ],
    align=True,
)
# A pass ends once it has priced this many places for each node and edge. Only trees about as
# deep as they are large, such as a star's, get there.
_MAX_PRICES = 400


def refine(
    merges: np.ndarray, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray, seed: int
) -> np.ndarray:
    """Regrafts subtrees until little is gained, and also anneals if the graph is small.

    Args:
        merges: [n - 1, 2] tree to start from.
        sources: [m] leaf at one end of each edge.
        targets: [m] leaf at the other end.
        weights: [m] weights, zero or more.
        seed: Seeds the order of the moves and the annealing.

    Returns:
        [n - 1, 2] merges that never cost more than `merges` on these weights.
    """
    n = len(merges) + 1
    edges = sources, targets, weights
    pass_work = len(weights) * np.log2(n + 1) + n**2
    passes = min(_MAX_PASSES, int(_ANNEALING_WORK / pass_work))
    if passes < 10 * _ANNEALING_RUNS:  # Too few to anneal.
        return regraft(merges, *edges, _DESCENT, seed, tolerance=1e-3 * min(1, pass_work / 5e6))

    cooling = np.geomspace(_FIRST_TEMPERATURE, _LAST_TEMPERATURE, passes // _ANNEALING_RUNS)
    schedule = np.concatenate([cooling, _DESCENT])
    trees = [regraft(merges, *edges, _DESCENT, seed)]
    for run in range(_ANNEALING_RUNS):
        trees.append(regraft(merges, *edges, schedule, seed + run * _MAX_PASSES))
    return min(trees, key=lambda tree: merge_lists.cost(tree, *edges))


def regraft(
    merges: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    temperatures: np.ndarray,
    seed: int,
    tolerance: float = 0.0,
) -> np.ndarray:
    """Improves a tree by passes in which each subtree may move once.

    Args:
        merges: [n - 1, 2] tree to start from.
        sources: [m] leaf at one end of each edge.
        targets: [m] leaf at the other end.
        weights: [m] weights, zero or more.
        temperatures: One for each pass. At zero every move goes to the best place, and the
            cost never rises. Above it places are sampled, to leave a local minimum; the unit
            is the mean cost per node.
        seed: Seeds the order of the moves and the sampling.
        tolerance: The share of the cost that moving all subtrees of one size, to a factor of
            two, must be on course to save. A pass gives up on sizes that save less.

    Returns:
        The new [n - 1, 2] merges.
    """
    n = len(merges) + 1
    if n < 3:
        return merges
    # Numbering the nodes from left to right puts neighbors in the tree close in memory.
    sizes = merge_lists.subtree_sizes(merges)
    starts = merge_lists.first_positions(merges, sizes)
    rows = np.argsort(starts[merges[:, 1]])
    new_numbers = np.concatenate([starts[:n], n + np.argsort(rows)]).astype(np.int32)

    splits = merge_lists.split_weights(merges, sources, targets, weights)
    nodes = np.zeros(2 * n - 1, _NODE)
    nodes["parent"] = -1
    nodes["slot"] = -1
    nodes["size"][new_numbers] = sizes
    nodes["left"][n:], nodes["right"][n:] = new_numbers[merges[rows]].T
    nodes["split"][n:] = splits[rows]
    # Components are searched as separate trees: the chain that joins them can be n long.
    is_in_component = merge_lists.is_under(merges, splits > 0)
    nodes["parent"][new_numbers[merges[is_in_component]]] = new_numbers[n:][is_in_component, None]
    adjacency = _adjacency(new_numbers[sources], new_numbers[targets], weights, n)

    candidates = np.empty(2 * n, _CANDIDATE)
    cost = float(np.sum(splits * sizes[n:]))
    least_saving = tolerance * cost / n if tolerance else -np.inf
    for index, temperature in enumerate(temperatures):
        absolute_temperature = temperature * cost / n
        saved = _pass(
            nodes, candidates, *adjacency, absolute_temperature, least_saving, seed + index
        )
        if temperature == 0 and saved <= 10 * tolerance * cost:
            break

    _join_components(nodes, new_numbers[n:][~is_in_component])
    # Sorting by size puts children before their parents again.
    children = np.stack([nodes["left"][n:], nodes["right"][n:]], axis=1)
    new_merges = merge_lists.reorder(children, np.argsort(nodes["size"][n:], kind="stable"))
    old_numbers = np.concatenate([np.argsort(new_numbers[:n]), np.arange(n, 2 * n - 1)])
    return old_numbers.astype(np.int32)[new_merges]


def _join_components(nodes: np.ndarray, joints: np.ndarray) -> None:
    """Chains the separate trees together, largest first, with the unused inner nodes `joints`."""
    roots = np.setdiff1d(np.flatnonzero(nodes["parent"] < 0), joints)
    roots = roots[np.argsort(-nodes["size"][roots], kind="stable")]
    nodes["left"][joints] = np.append(roots[0], joints)[:-1]
    nodes["right"][joints] = roots[1:]
    nodes["size"][joints] = np.cumsum(nodes["size"][roots])[1:]


def _adjacency(
    sources: np.ndarray, targets: np.ndarray, weights: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's neighbors in compressed rows: [n + 1] offsets, and the neighbors and weights.

    Edges of weight zero are left out. Neighbors stay in the order of the edges, which decides
    ties and samples. An adjacency matrix would sort them, so the incidence matrix is transposed.
    """
    is_positive = weights > 0
    ends = np.stack([sources[is_positive], targets[is_positive]], axis=1)
    # An edge's row holds, in the column of each of its ends, the other end.
    row_starts = np.arange(0, ends.size + 1, 2)
    by_edge = sparse.csr_array((ends[:, ::-1].ravel(), ends.ravel(), row_starts), (len(ends), n))
    by_node = by_edge.tocsc()
    return by_node.indptr.astype(np.int64), by_node.data, weights[is_positive][by_node.indices]


@compiled()
def _pass(
    nodes: np.ndarray,
    candidates: np.ndarray,
    offsets: np.ndarray,
    neighbors: np.ndarray,
    weights: np.ndarray,
    temperature: float,
    least_saving: float,
    seed: int,
) -> float:
    """Offers a move to each subtree, leaves first, and returns the cost saved.

    `least_saving` is per lifted leaf, and `temperature` is in units of cost.
    """
    np.random.seed(seed)  # noqa: NPY002 - numba's own generator, not NumPy's global one.
    n = len(offsets) - 1
    stack = np.empty(len(nodes), np.int32)
    leaves = np.empty(n + 1, np.int32)
    # The cost saved and the leaves lifted so far, by the log2 of the subtree's size.
    saved = np.zeros(32)
    lifted = np.zeros(32)
    start = np.random.randint(n)  # noqa: NPY002
    budget = _MAX_PRICES * max(n + len(neighbors) // 2, 50_000)
    for turn in range(len(nodes)):
        subtree = (start + turn) % n if turn < n else n + (start + turn) % (n - 1)
        joint = nodes[subtree].parent  # It leaves the tree with the subtree, and grafts it again.
        size = nodes[subtree].size
        size_class = int(np.log2(size))
        if joint < 0:
            continue
        if lifted[size_class] > n / 8 and saved[size_class] < least_saving * lifted[size_class]:
            continue
        sibling = nodes[joint].left + nodes[joint].right - subtree
        # Skipping subtrees that dwarf their sibling lifts a leaf O(log n) times a pass, however
        # deep the tree is.
        if size > 8 and size > 3 * nodes[sibling].size:
            continue

        # Lift the subtree. The candidates are the paths from the root to its old place, `home`,
        # and to each of its neighbors.
        _mark_leaves(nodes, subtree, stack, leaves)
        _replace(nodes, joint, sibling)
        count = _list_path(nodes, candidates, 0, sibling, stack)
        home = count - 1
        for leaf in leaves[:size]:
            for entry in range(offsets[leaf], offsets[leaf + 1]):
                neighbor = neighbors[entry]
                if not nodes[neighbor].is_lifted:
                    if nodes[neighbor].slot < 0:
                        count = _list_path(nodes, candidates, count, neighbor, stack)
                    candidates[nodes[neighbor].slot].attached += weights[entry]

        # Sum A from the leaves up, and clear the marks for the next subtree.
        for slot in range(count - 1, 0, -1):
            candidates[candidates[slot].parent_slot].attached += candidates[slot].attached
            nodes[candidates[slot].node].slot = -1
        nodes[candidates[0].node].slot = -1
        for leaf in leaves[:size]:
            nodes[leaf].is_lifted = 0

        _add_along_path(nodes, candidates, home, size, -1)
        best = _choose(candidates, count, size, home, temperature)
        saved[size_class] += candidates[home].price - candidates[best].price
        lifted[size_class] += size
        _add_along_path(nodes, candidates, best, size, 1)
        _graft(nodes, joint, subtree, candidates[best].node, candidates[best].attached)
        budget -= count
        if budget < 0:
            break
    return saved.sum()


@compiled(forceinline=True)
def _mark_leaves(nodes: np.ndarray, subtree: int, stack: np.ndarray, leaves: np.ndarray) -> None:
    """Marks a subtree's leaves as lifted, and writes them to the front of `leaves`."""
    stack[0] = subtree
    top = 1
    count = 0
    while top:
        top -= 1
        node = stack[top]
        if nodes[node].size == 1:
            nodes[node].is_lifted = 1
            leaves[count] = node
            count += 1
        else:
            stack[top] = nodes[node].right
            stack[top + 1] = nodes[node].left
            top += 2


@compiled(forceinline=True)
def _replace(nodes: np.ndarray, old: int, new: int) -> None:
    """Hangs the node `new` from the parent of the node `old`, in its place."""
    parent = nodes[old].parent
    nodes[new].parent = parent
    if parent >= 0:
        if nodes[parent].left == old:
            nodes[parent].left = new
        else:
            nodes[parent].right = new


@compiled(forceinline=True)
def _list_path(
    nodes: np.ndarray, candidates: np.ndarray, count: int, node: int, stack: np.ndarray
) -> int:
    """Appends a node and its unlisted ancestors, parents first, and returns the new count."""
    top = 0
    while node >= 0 and nodes[node].slot < 0:
        stack[top] = node
        top += 1
        node = nodes[node].parent
    parent_slot = nodes[node].slot if node >= 0 else -1
    for index in range(top - 1, -1, -1):
        record = nodes[stack[index]]
        candidate = candidates[count]
        candidate.node = stack[index]
        candidate.parent_slot = parent_slot
        candidate.attached = 0.0
        candidate.size = record.size
        candidate.split = record.split
        record.slot = count
        parent_slot = count
        count += 1
    return count


@compiled(forceinline=True)
def _add_along_path(
    nodes: np.ndarray, candidates: np.ndarray, slot: int, size: int, sign: int
) -> None:
    """Counts the lifted subtree into (sign 1), or out of (-1), every ancestor of a candidate."""
    while slot > 0:
        child = candidates[slot]
        slot = child.parent_slot
        parent = candidates[slot]
        parent.size += sign * size
        parent.split += sign * (parent.attached - child.attached)
        nodes[parent.node].size = parent.size
        nodes[parent.node].split = parent.split


@compiled(forceinline=True)
def _choose(candidates: np.ndarray, count: int, size: int, home: int, temperature: float) -> int:
    """Prices every candidate from its parent's price, and returns the slot of the chosen one."""
    candidates[0].price = 0.0
    best = 0
    least_price = 0.0
    for slot in range(1, count):
        child = candidates[slot]
        parent = candidates[child.parent_slot]
        child.price = (
            parent.price + size * parent.split - child.attached * (parent.size - child.size)
        )
        if child.price < least_price:
            best = slot
            least_price = child.price
    if temperature > 0:
        # Reservoir sampling, with chances in proportion to exp(-price / temperature).
        total_odds = 0.0
        for slot in range(count):
            excess = (candidates[slot].price - least_price) / temperature
            if excess < 10:
                odds = np.exp(-excess)
                total_odds += odds
                if np.random.random() * total_odds <= odds:  # noqa: NPY002
                    best = slot
        return best
    # A saving that may be only rounding moves nothing.
    return best if least_price < candidates[home].price - 1e-12 * abs(least_price) else home


@compiled(forceinline=True)
def _graft(nodes: np.ndarray, joint: int, subtree: int, host: int, split: float) -> None:
    """Puts `joint` in the place of `host`, with the host and the subtree as its children."""
    _replace(nodes, host, joint)
    nodes[host].parent = joint
    nodes[joint].left = host
    nodes[joint].right = subtree
    nodes[joint].size = nodes[host].size + nodes[subtree].size
    nodes[joint].split = split
