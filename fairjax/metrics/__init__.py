"""Quality and fairness of any clustering. The definitions are in docs/metrics.md.

`audit` and `examine` take users' data in any container, and compute in NumPy. The other four are
pure functions of arrays, which also work under `jax.jit`, `jax.vmap` and `jax.grad`.
"""

from fairjax.metrics.findings import examine
from fairjax.metrics.scores import audit
from fairjax.metrics.traceable import (
    balance,
    confidence_auc_gap,
    confidence_difference,
    selection_ratio,
)
