"""Grid and random searches whose trials run vmapped. docs/sweeps.md has examples."""

from fairjax.sweeps.clustering import fair_clustering
from fairjax.sweeps.plans import plan
from fairjax.sweeps.results import Sweep
from fairjax.sweeps.trees import private_trees
