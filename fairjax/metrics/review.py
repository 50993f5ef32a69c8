"""Draws rows for someone to label, so that the groups' error rates can be compared."""

import numpy as np
import pandas as pd


def draw(
    rng: np.random.Generator, clusters: np.ndarray, groups: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draws a sample that is stratified by group and cluster.

    Each group gets an equal part as far as its rows last, since a small group's rate must be known
    as well as a large one's. Its part is spread over the clusters by their sizes, with at least one
    row from each.

    Args:
        rng: For the draw.
        clusters: [n] cluster indices.
        groups: [n] group indices.
        count: How many rows to draw; no fewer than the pairs of a group and a cluster.

    Returns:
        The rows' indices in random order, and for each the number of rows that it stands for.
    """
    rows = pd.DataFrame({"group": groups, "cluster": clusters}).sample(frac=1, random_state=rng)
    cells = rows.groupby(["group", "cluster"])["group"]
    rows["cell_size"] = cells.transform("size")
    place_in_cell = cells.cumcount()
    is_first = place_in_cell == 0
    # Taking rows in the order of these quotients is Sainte-Laguë's apportionment.
    quotients = ((place_in_cell + 0.5) / rows["cell_size"]).mask(is_first, 0)
    rows["turn"] = quotients.groupby(rows["group"]).rank(method="first").mask(is_first, 0)
    drawn = rows.nsmallest(count, "turn").sample(frac=1, random_state=rng)
    drawn_of_cell = drawn.groupby(["group", "cluster"])["group"].transform("size")
    return drawn.index.to_numpy(), (drawn["cell_size"] / drawn_of_cell).to_numpy()
