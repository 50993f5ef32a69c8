"""Fair clustering by equalized confidence.

`fit` and its companions take users' arrays. Trainers, terms, losses and `apply` are pure functions.
"""

from fairjax.fair.api import fit, prepare
from fairjax.fair.assessment import examine
from fairjax.fair.config import default_config, with_parts
from fairjax.fair.core.interface import (
    DataShape,
    Method,
    Outputs,
    Phase,
    State,
    Term,
    Trainer,
    usual_defaults,
)
from fairjax.fair.core.toolkit import Fitted, Toolkit, apply
from fairjax.fair.explanations import reasons
from fairjax.fair.files import load, save
from fairjax.fair.methods import METHODS
from fairjax.fair.model import Model, assign, embed
from fairjax.fair.objective.losses import contrastive_loss, entropy_loss, soft_assignment
from fairjax.fair.objective.sinkhorn import sinkhorn_loss
from fairjax.fair.sql import to_sql
