"""Quality and fairness of any clustering. The definitions are in docs/metrics.md."""

from fairjax.metrics.findings import audit, examine
