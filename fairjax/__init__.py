"""Fair clustering and private hierarchical clustering in JAX.

Import the part that you need: `from fairjax import fair, hierarchy, metrics`.
"""

__version__ = "0.1.0"
