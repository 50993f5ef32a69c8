"""What a tree's privacy.json says. Every value in it is public."""

from typing import Any

from fairjax.hierarchy.privacy.noise import SECURE_NOISE
from fairjax.hierarchy.privacy.released import Release
from fairjax.hierarchy.privacy.units import UNITS

SIMULATION_WARNING = (
    "This is an experiment, not a private release: its noise comes from a seed, and whoever "
    "knows or guesses the seed can remove it."
)
ALTERED_WARNING = (
    "This is not a private release: its values or terms were changed after the noise was added, "
    "so nothing is known of what it protects."
)
EVENTS_WARNING = (
    "The edges come from a log of events, so an edge exists only because its two nodes met. Who "
    "met whom is exposed, and only how often they met is protected."
)
RANKING_WARNING = (
    "At this ε, ties among so many nodes would be lost in the noise, so only each node's number of "
    "ties was released. The tree ranks nodes by that number, and finds no communities: its flat "
    "clusters mean nothing. A larger ε, or --protect event, can find them."
)
NO_PRIVACY_WARNING = "This tree was built from the true weights, and protects nothing."


def for_release(release: Release, method: str) -> dict[str, Any]:
    """The guarantee that anything computed from `release` has."""
    secure, unit = release.is_intact, UNITS[release.unit]
    warning = ALTERED_WARNING if release.noise_source == SECURE_NOISE else SIMULATION_WARNING
    of_weights = release.unit == "weight"
    return {
        "private": secure,
        "unit": release.unit,
        "release_id": release.release_id,
        "epsilon": float(release.epsilon),
        "delta": release.delta,
        "sensitivity": release.sensitivity,
        "neighboring_relation": unit.neighbors.format(s=f"{release.sensitivity:g}"),
        "protected": [*unit.protected] if secure else [],
        "public": [*unit.public],
        "min_weight": release.min_weight if of_weights else None,
        "mechanism": unit.mechanism.replace("Laplace", "Gaussian" if release.delta else "Laplace"),
        "noise_scale": float(release.noise_scale) if of_weights else None,
        "noise_source": release.noise_source,
        "method": method,
        "composition": "Each further release of these data spends its own epsilon; they add up.",
        "event_log_warning": EVENTS_WARNING if release.topology.from_events else None,
        "warning": None if secure else warning,
    }


def warnings(privacy: dict[str, Any]) -> list[str]:
    """What a tree with this guarantee must be read with."""
    return [text for key, text in privacy.items() if key.endswith("warning") and text]


def hidden(privacy: dict[str, Any]) -> str:
    """What the noise of a tree with this guarantee hides, as the end of a sentence."""
    count = privacy["sensitivity"]
    words = UNITS[privacy["unit"]].hides.format(s=f"{count:g}")
    return words.replace("1 event(s)", "one event") if count == 1 else words.replace("(s)", "s")


def without_privacy() -> dict[str, Any]:
    """The statement of a tree built on true weights."""
    return {
        "private": False,
        "unit": None,
        "release_id": None,
        "epsilon": None,
        "sensitivity": None,
        "neighboring_relation": None,
        "protected": [],
        "public": ["nodes and their names", "which pairs of nodes are edges", "edge weights"],
        "noise_source": None,
        "method": "no-privacy",
        "warning": NO_PRIVACY_WARNING,
    }
