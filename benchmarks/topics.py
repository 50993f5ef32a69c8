"""Topics of the texts in $FAIRJAX_RAW_DIR/texts: fair, private, and how fast they are embedded.

    python -m benchmarks.topics fair|embeddings|private|speed

`fair` splits each set as `benchmarks.kinds` does. `speed` needs sentence-transformers.
"""

import functools
import warnings
from typing import Any

import jax
import numpy as np
import pandas as pd
from absl import app
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

from benchmarks import kinds, timing
from benchmarks.kinds import Task
from fairjax import fair, hierarchy, metrics, segments
from fairjax.errors import silenced
from fairjax.fair.deep.nets.sentence_files import DEFAULT, ENGLISH
from fairjax.fair.inputs import sentences
from fairjax.report import tables
from fairjax.schema.vectors import unit

WITH_GROUPS = ("sib_skewed", "sib_covered", "xsid_dialects", "bank_en_ar")
ENCODERS = {"multilingual, the default": DEFAULT, "all-MiniLM-L6-v2": ENGLISH}
EPSILONS = (1, 4, 8)
DELTA = 1e-6
DRAWS = 5


def on_vectors(method: kinds.Method, task: Task) -> np.ndarray:
    """Runs a method on the default encoder's vectors, in place of the texts."""
    vectors = sentences.load(DEFAULT)(task.x["text"].tolist())
    return method(task._replace(x=pd.DataFrame({"vector": [*vectors]})))


def bertopic(task: Task) -> np.ndarray:
    """BERTopic's steps at its defaults (Grootendorst, 2022), with the topics merged down to k.

    New rows and outliers take the topic of the nearest mean, as in a saved BERTopic model.
    """
    import umap

    vectors = np.stack(task.x["vector"])
    fitted = vectors[task.is_fitted]
    with warnings.catch_warnings(action="ignore"):
        reducer = umap.UMAP(15, 5, "cosine", min_dist=0.0, random_state=task.seed)
        topics = cluster.HDBSCAN(10).fit_predict(reducer.fit_transform(fitted))

    def means(topics: np.ndarray) -> np.ndarray:
        return unit(
            np.array([fitted[topics == topic].mean(0) for topic in range(topics.max() + 1)])
        )

    if topics.max() >= task.k:
        merger = cluster.AgglomerativeClustering(task.k, metric="cosine", linkage="average")
        topics = np.append(merger.fit_predict(means(topics)), -1)[topics]
    return (vectors[~task.is_fitted] @ means(topics).T).argmax(1)


def fair_topics() -> str:
    """Tables of each method's accuracy and its worst group's, over the sets and on each."""
    peers: dict[str, kinds.Method] = {
        "fairjax, on the vectors alone": functools.partial(kinds.ours, start="graph"),
        "the mixture": kinds.ours,
        kinds.KMEANS: kinds.kmeans,
        "Harmony": kinds.harmony,
        "BERTopic's pipeline": bertopic,
    }
    methods: dict[str, kinds.Method] = {kinds.OURS: kinds.ours}
    methods |= {name: functools.partial(on_vectors, peer) for name, peer in peers.items()}
    runs = kinds.scores(kinds.read_folder("texts", WITH_GROUPS), methods)
    return f"{_means(runs)}\n\n{kinds.by_table(runs)}"


def embeddings() -> str:
    """A table of the graph beside the mixture, on the tables of `kinds` that are embeddings."""
    named = {name: table for name, table in kinds.read_folder("kinds").items() if "vector" in table}
    methods: dict[str, kinds.Method] = {
        kinds.OURS: kinds.ours,
        "from the graph": functools.partial(kinds.ours, start="graph"),
        kinds.KMEANS: kinds.kmeans,
    }
    return kinds.by_table(kinds.scores(named, methods))


def private() -> str:
    """A table of the accuracy of released topics of CLINC150, and of their tree and their names."""
    table = kinds.read_folder("texts", ["clinc"])["clinc"]
    texts = table["text"].tolist()
    labels, classes = pd.factorize(table["label"])
    k = len(classes)

    def accuracy(clusters: np.ndarray) -> float:
        return float(metrics.audit(clusters, table["group"], labels)["accuracy"] or 0)

    def scores(encoder: str, epsilon: float, seed: int) -> tuple[Any, ...]:
        arguments = jax.random.key(seed), texts, k, epsilon, DELTA
        topics = segments.simulate_topics(*arguments, text="text", text_encoder=encoder)
        clusters = fair.assign(topics.model, texts).argmax(1)
        domains = hierarchy.flat_clusters(topics.tree, table["group"].nunique())[clusters]
        commonest = pd.Series(classes[labels]).groupby(clusters).agg(lambda names: names.mode()[0])
        are_named = [
            any(word[:4] in name for word in topics.words[topic])
            for topic, name in commonest.items()
        ]
        return accuracy(clusters), adjusted_rand_score(table["group"], domains), np.mean(are_named)

    rows = []
    for title, encoder in ENCODERS.items():
        vectors = sentences.load(encoder)(texts)
        plain = [cluster.KMeans(k, random_state=seed).fit(vectors).labels_ for seed in range(3)]
        rows.append([title, "k-means", tables.mean_and_spread([*map(accuracy, plain)]), "", ""])
        for epsilon in EPSILONS:
            draws = np.transpose([scores(encoder, epsilon, seed) for seed in range(DRAWS)])
            rows.append(["", f"ε = {epsilon}", *map(tables.mean_and_spread, draws)])
    header = ["encoder", "", "accuracy", "the tree's domains", "names with the label's stem"]
    return tables.markdown(header, rows)


def speed() -> str:
    """A table of the time to embed short and longer texts, without the cache."""
    from sentence_transformers import SentenceTransformer

    sets = kinds.read_folder("texts", ["clinc", "sib_covered"])
    workloads = {
        "1,000 short queries": sets["clinc"]["text"][:1000].tolist(),
        "300 sentences of news": sets["sib_covered"]["text"][:300].tolist(),
    }
    comparisons = []
    for title, encoder in ENCODERS.items():
        ours = sentences.load(encoder)
        name, revision = ours.files.source.split("@")
        peer = SentenceTransformer(name, revision=revision)
        for workload, texts in workloads.items():
            run = functools.partial(ours.compute, texts)
            run_peer = functools.partial(peer.encode, texts, normalize_embeddings=True)
            peers = {"sentence-transformers": run_peer}
            comparisons += timing.compare(f"{workload}, {title}", run, peers.copy, turns=3)
            np.testing.assert_allclose(run(), run_peer(), atol=1e-5)
    return timing.table(comparisons)


def _means(runs: pd.DataFrame) -> str:
    names = ["accuracy", "worst group", "equalized odds"]
    by_seed = runs.groupby(["method", "seed"], sort=False)[names].mean()
    rows = [
        [method, *(tables.mean_and_spread(by_seed.loc[method, name]) for name in names)]
        for method in runs["method"].unique()
    ]
    return tables.markdown(["mean of the sets", *names], rows)


def main(arguments: list[str]) -> None:
    sections = {"fair": fair_topics, "embeddings": embeddings, "private": private, "speed": speed}
    if len(arguments) != 2 or arguments[1] not in sections:
        raise app.UsageError(f"Name one of {', '.join(sections)}.")
    with silenced():
        print(sections[arguments[1]]())


if __name__ == "__main__":
    app.run(main)
