"""Each cluster's center in the form and the units of the user's own rows."""

from typing import Any

import numpy as np
import pandas as pd

from fairjax.errors import silenced
from fairjax.fair.inputs.arrays import comparable_rows, subset
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.model import Model
from fairjax.metrics import weights
from fairjax.schema.values import kind_of


def of_clusters(model: Model, x: Any, clusters: np.ndarray, sample_weight: Any) -> np.ndarray:
    """Averages the rows of each cluster, over the values that they have.

    Args:
        model: What assigned the rows.
        x: A DataFrame, vectors or images.
        clusters: [n] their clusters.
        sample_weight: [n] survey weights, the name of that column, or None.

    Returns:
        [k, ...] rows. For a DataFrame they have all of its columns, with NaN in any that is no
        feature, and a category's commonest value. They are floats if every feature is a number. A
        cluster with no rows gets NaN. Many pictures are averaged by a sample.
    """
    inputs, sample_weight = weights.without_weights(model.checked(x), sample_weight)
    k = len(model.centers)
    row_weights = weights.checked(sample_weight, len(clusters))
    if not isinstance(model.preprocessor, TablePreprocessor):
        rows = comparable_rows(len(inputs), inputs.shape[1:])
        means = _means(np.asarray(subset(inputs, rows)), clusters[rows], k, row_weights[rows])
        return means.reshape(k, *getattr(x, "shape", inputs.shape)[1:])
    with silenced():
        features = model.preprocessor.read(inputs)
    typical = {
        name: _typical(values, clusters, k, row_weights) for name, values in features.items()
    }
    return pd.DataFrame(typical).reindex(columns=[*map(str, x.columns)]).to_numpy()


def _means(values: np.ndarray, clusters: np.ndarray, k: int, row_weights: np.ndarray) -> np.ndarray:
    means = np.full((k, *values.shape[1:]), np.nan)
    for cluster in np.unique(clusters):
        rows = np.ma.masked_invalid(values[clusters == cluster], copy=False)
        means[cluster] = np.ma.filled(
            np.ma.average(rows, 0, row_weights[clusters == cluster]), np.nan
        )
    return means


def _typical(values: pd.Series, clusters: np.ndarray, k: int, row_weights: np.ndarray) -> pd.Series:
    kind = kind_of(values)
    if kind == "number":
        return pd.Series(_means(values.to_numpy(float), clusters, k, row_weights))
    if kind in ("date", "duration"):
        origin = values.min()
        offsets = _means((values - origin).dt.total_seconds().to_numpy(), clusters, k, row_weights)
        return pd.Series(origin + pd.to_timedelta(offsets, unit="s"))
    if kind == "text":  # Texts have no average, and one of them would quote its writer.
        return pd.Series(np.full(k, np.nan))
    is_known = values.notna().to_numpy()
    if kind == "vector":
        vectors = np.stack(values[is_known].tolist())
        return pd.Series([*_means(vectors, clusters[is_known], k, row_weights[is_known])])
    totals = pd.Series(row_weights).groupby([clusters, values.to_numpy()]).sum().unstack()
    return totals.idxmax(axis=1).reindex(range(k))
