"""The means printed in *Fair Clustering via Equalized Confidence*, with percentages as shares."""

METRICS = (
    "accuracy",
    "nmi",
    "balance",
    "disparate_impact",
    "confidence_difference",
    "equalized_odds",
)

_COMPARISONS = {
    "table1": {
        "ours": (0.8146, 0.7782, 0.05, 0.1, 0.02, 0.09),
        "dfc": (0.8251, 0.7824, 0.09, 0.07, 0.06, 0.14),
        "kmeans": (0.5954, 0.6963, 0.02, 0.17, 0.05, 0.13),
        "resnet": (0.7261, 0.6451, 0.02, 0.16, 0.05, 0.16),
        "bera": (0.6314, 0.5116, 0.06, 0.09, 0.04, 0.13),
    },
    "table2": {
        "ours": (0.7367, 0.7023, 0.07, 0.07, 0.02, 0.08),
        "dfc": (0.7226, 0.7041, 0.09, 0.06, 0.06, 0.16),
        "kmeans": (0.6321, 0.5227, 0.04, 0.12, 0.1, 0.17),
        "resnet": (0.6967, 0.6843, 0.03, 0.11, 0.08, 0.15),
        "bera": (0.6035, 0.5127, 0.1, 0.04, 0.04, 0.14),
    },
    "table3": {
        "ours": (0.7136, 0.7231, 0.11, 0.07, 0.03, 0.07),
        "dfc": (0.6923, 0.7182, 0.12, 0.06, 0.03, 0.12),
        "kmeans": (0.5945, 0.6061, 0.07, 0.13, 0.07, 0.15),
        "resnet": (0.6445, 0.6925, 0.06, 0.15, 0.06, 0.17),
        "bera": (0.6773, 0.7118, 0.11, 0.06, 0.04, 0.13),
    },
    "table4": {
        "ours": (0.6547, 0.7441, 0.31, 0.09, 0.03, 0.07),
        "dfc": (0.5773, 0.6773, 0.34, 0.08, 0.05, 0.12),
        "kmeans": (0.4227, 0.4117, 0.11, 0.17, 0.09, 0.14),
        "resnet": (0.5954, 0.6963, 0.14, 0.16, 0.08, 0.13),
        "bera": (0.3137, 0.2124, 0.29, 0.12, 0.07, 0.13),
    },
    "table5": {
        "ours": (0.6227, 0.6961, 0.34, 0.08, 0.02, 0.06),
        "dfc": (0.5227, 0.6234, 0.37, 0.07, 0.05, 0.13),
        "kmeans": (0.3925, 0.4112, 0.14, 0.18, 0.1, 0.14),
        "resnet": (0.5443, 0.6441, 0.12, 0.19, 0.11, 0.14),
        "bera": (0.2927, 0.1984, 0.31, 0.09, 0.05, 0.13),
    },
    "table6": {
        "ours": (0.7223, 0.2023, 0.04, 0.11, 0.02, 0.09),
        "dfc": (0.7076, 0.1994, 0.07, 0.07, 0.06, 0.14),
        "kmeans": (0.4654, 0.1134, 0.01, 0.16, 0.09, 0.17),
        "resnet": (0.6483, 0.1814, 0.02, 0.19, 0.09, 0.18),
        "bera": (0.6563, 0.1887, 0.05, 0.09, 0.06, 0.14),
    },
}
_MTFL_ABLATION = {
    "ours": (0.7223, 0.2023, 0.13, 0.09, 0.02, 0.09),
    "ours - contrastive": (0.6962, 0.1914, 0.12, 0.1, 0.02, 0.11),
    "ours - Sinkhorn": (0.7427, 0.2084, 0.08, 0.12, 0.05, 0.16),
    "ours - entropy": (0.7134, 0.1983, 0.13, 0.09, 0.03, 0.09),
}
_OFFICE31_ABLATION = {
    "ours": (0.7136, 0.7231, 0.11, 0.07, 0.03, 0.07),
    "ours - contrastive": (0.6757, 0.7052, 0.11, 0.07, 0.04, 0.09),
    "ours - Sinkhorn": (0.7351, 0.7267, 0.08, 0.1, 0.06, 0.14),
    "ours - entropy": (0.7123, 0.7226, 0.12, 0.07, 0.03, 0.08),
}
_TABLES = (
    _COMPARISONS
    | dict.fromkeys(("table7", "table8"), _MTFL_ABLATION)
    | dict.fromkeys(("table9", "table10"), _OFFICE31_ABLATION)
)


def figures(table: str, row: str) -> dict[str, float]:
    """The paper's figures for a row, if it has any. Both our recipes stand beside its method."""
    name, dash, term = row.partition(" - ")
    name = "ours" if name in ("default", "paper") else name
    values = _TABLES.get(table, {}).get(name + dash + term)
    return dict(zip(METRICS, values, strict=True)) if values else {}
