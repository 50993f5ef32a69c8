"""The mixture's options, which are the section `config.mixture`."""

from typing import NamedTuple

MOST_CLUSTERS = 100


class Options(NamedTuple):
    """Each rule of the mixture can be turned off here. docs/results.md has what each is worth.

    Attributes:
        components: The most principal components that are kept of the numbers, or 2k if more.
        arcsinh: Whether a skewed number is transformed to be less so.
        dof: Degrees of freedom of Student's t. Fewer make far rows count for less.
        covariance_floor: Scales the variance that every cluster has at least, lest it close in on
            a repeated value or on a direction that is narrow only by chance.
        restarts: The number of k-means++ starts.
        rounds: The steps of EM from each.
        whiten_starts: Whether some starts see the rows whitened, to different degrees.
        smooth_starts: Whether some starts see each row as the mean of its neighbors.
        match_groups: Whether shifted groups also get a start that matches each group's own
            clusters to the others'.
        even_bonus: What a fit gains, in nats a row, for holding every group's classes at even
            sizes. It gains less if the groups' shift is small. At zero no fit holds them so.
        random_effects: Whether some fits let each group's classes depart from its one offset.
        averaging: The best fits vote on each row, with weights of softmax(score / this). The score
            is in nats for each row and column. At zero the best fit stands alone.
        most_cost: A table of categories and repeated values gets k-means if the mixture would cost
            more than this, in k-means's own cost. At zero it never does.
    """

    components: int = 32
    arcsinh: bool = True
    dof: float = 10.0
    covariance_floor: float = 1.0
    restarts: int = 40
    rounds: int = 15
    whiten_starts: bool = True
    smooth_starts: bool = True
    match_groups: bool = True
    even_bonus: float = 0.4
    random_effects: bool = True
    averaging: float = 0.005
    most_cost: float = 1.1
