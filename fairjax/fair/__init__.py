"""Fair clustering by equalized confidence.

`fit` and its companions take users' arrays. Trainers, terms, losses and `apply` are pure functions.
"""

from fairjax.fair.algorithm import DataShape
from fairjax.fair.api import fit, prepare
from fairjax.fair.audit import examine
from fairjax.fair.config import default_config, with_parts
from fairjax.fair.deep.method import Method, Outputs, Term, usual_defaults
from fairjax.fair.deep.network import Fitted
from fairjax.fair.deep.toolkit import Toolkit
from fairjax.fair.explanations import reasons
from fairjax.fair.files import load, save
from fairjax.fair.info import FitInfo
from fairjax.fair.methods import METHODS
from fairjax.fair.model import Model
from fairjax.fair.objective.assignment import soft_assignment
from fairjax.fair.objective.losses import contrastive_loss, entropy_loss
from fairjax.fair.objective.sinkhorn import sinkhorn_loss
from fairjax.fair.prediction import assign, embed
from fairjax.fair.rule import Rule, apply
from fairjax.fair.sql import to_sql
from fairjax.fair.trainer import Phase, State, Trainer
