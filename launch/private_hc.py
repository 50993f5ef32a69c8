"""Compares the private hierarchical methods across ε, with simulated noise.

python launch/private_hc.py --config=configs/hc_sbm.py --workdir=runs/hc_sbm
"""

from fairjax.cli.launching import launch
from fairjax.experiments import private_trees

if __name__ == "__main__":
    launch(private_trees.run)
