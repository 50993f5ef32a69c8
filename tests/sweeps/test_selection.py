import numpy as np
import pytest
from scipy import special

from fairjax import metrics
from fairjax.sweeps import selection

RNG = np.random.default_rng(0)
CLASSES, GROUPS = np.arange(600) % 2, np.arange(600) // 300
X = np.stack([CLASSES, GROUPS], axis=1) * 8 + RNG.normal(size=(600, 2))
MARGINS = RNG.uniform(1, 2, 600)


def probs(clusters, margins):
    return special.softmax(np.eye(2)[clusters] * np.reshape(margins, (-1, 1)), axis=1)


SOUND = probs(CLASSES, MARGINS + 0.3 * GROUPS)


@pytest.mark.parametrize(
    ("flaw", "candidate"),
    [
        ("flat", probs(CLASSES, 0.01 * MARGINS)),
        ("saturated", probs(CLASSES, 50)),
        ("segregated", probs(GROUPS, MARGINS)),
        ("collapsed", probs(0 * CLASSES, MARGINS)),
    ],
)
def test_a_degenerate_solution_loses_though_its_confidence_difference_is_lower(flaw, candidate):
    gap, sound_gap = (metrics.audit(p, GROUPS)["confidence_difference"] for p in (candidate, SOUND))
    assert (gap or 0) < sound_gap
    assessments = [selection.assess(p, X, GROUPS) for p in (candidate, SOUND)]
    assert [a.flaws for a in assessments] == [(flaw,), ()]
    assert selection.pick(assessments) == 1


def test_among_sound_solutions_both_equality_and_structure_count():
    equal, random = probs(CLASSES, MARGINS), probs(RNG.integers(2, size=600), MARGINS)
    merits = [selection.assess(p, X, GROUPS).merit for p in (equal, SOUND, random)]
    assert merits == sorted(merits, reverse=True)
    flatter = selection.assess(probs(CLASSES, 0.5 * (MARGINS + 0.3 * GROUPS)), X, GROUPS)
    assert flatter.merit == merits[1]
