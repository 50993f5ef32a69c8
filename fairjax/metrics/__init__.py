"""Quality and fairness of any clustering. The definitions are in docs/metrics.md."""

from fairjax.metrics.findings import audit, examine
from fairjax.metrics.traceable import (
    balance,
    confidence_auc_gap,
    confidence_difference,
    selection_ratio,
)
