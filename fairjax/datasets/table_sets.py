"""Tables of people with true classes, in which each group's measurements are shifted."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from fairjax.datasets.dataset import Dataset
from fairjax.errors import InputError

PASTIMES = ("cooking", "reading", "gardening", "hiking", "sightseeing")


def peterson_barney() -> Dataset:
    """Loads the pitch and three formants of ten vowels by men, women and children (1952)."""
    return _voices("peterson_barney.csv", group="type", label="vowel", features=r"^f[0-3]$")


def spoken_digits() -> Dataset:
    """Loads cepstral coefficients of the Free Spoken Digit Dataset, with six speakers as groups."""
    return _voices("spoken_digits.csv", group="speaker", label="digit", features=r"^mfcc")


def made_up_survey(rows: int = 900, seed: int = 0) -> Dataset:
    """Simulates a survey in which four kinds of person rate the `PASTIMES` from 0 to 10.

    Args:
        rows: The number of people.
        seed: For the people and their ratings.

    Returns:
        [rows, 5] ratings, with the kind of person as the label and an age band as the group. The
        older group, a quarter of the people, rates everything lower.
    """
    rng = np.random.default_rng(seed)
    likes = np.array([[1, 0, 0, 0, 0], [0, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 1, 1]])
    kinds = rng.integers(len(likes), size=rows)
    is_older = rng.random(rows) < 0.25
    noise = rng.normal(0, 0.8, (rows, len(PASTIMES)))
    ratings = 5.5 + 3 * likes[kinds] - 2.7 * is_older[:, None] + noise
    return Dataset(
        x=ratings.round(1).clip(0, 10),
        groups=np.where(is_older, "65 and over", "under 65"),
        labels=np.array(["cook", "reader", "gardener", "traveler"])[kinds],
    )


BY_NAME: dict[str, Callable[[], Dataset]] = {
    make.__name__: make for make in (peterson_barney, spoken_digits, made_up_survey)
}


def _voices(name: str, group: str, label: str, features: str) -> Dataset:
    """Reads a CSV file in $FAIRJAX_RAW_DIR/voices. `features` is a regex of column names."""
    path = Path(os.environ.get("FAIRJAX_RAW_DIR", ""), "voices", name)
    remedy = f"Put {name} in $FAIRJAX_RAW_DIR/voices; docs/experiments.md describes it."
    try:
        table = pd.read_csv(path)
        x = table.filter(regex=features).to_numpy(float)
        return Dataset(x, table[group].to_numpy(str), table[label].to_numpy(str))
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"Can't read {path} ({type(error).__name__}: {error}). {remedy}") from None
