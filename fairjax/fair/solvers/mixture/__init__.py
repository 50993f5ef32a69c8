"""A latent class model of a table: a mixture of Student's t that allows for the groups.

`model` has the density, `em` one step of EM, and `search` the fit from many starts. Those three run
in NumPy or in JAX. `inputs` prepares their arrays on the host, with `features`, `sample`, `starts`
and `matching`. `heaps` tells when k-means is the better model, and `criteria` scores a fit.
"""

from fairjax.fair.solvers.mixture.criteria import are_shifted, likelihood
from fairjax.fair.solvers.mixture.heaps import strays_from_kmeans
from fairjax.fair.solvers.mixture.inputs import Inputs, prepare
from fairjax.fair.solvers.mixture.model import Mixture
from fairjax.fair.solvers.mixture.options import MOST_CLUSTERS, Options
from fairjax.fair.solvers.mixture.search import fit
