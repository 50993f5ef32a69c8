"""Office-31's first eight classes at 64 pixels, with every setting left to its default.

    python launch/train.py --config=configs/small_photographs.py --workdir=runs/small_photographs

About a minute on one CPU core.
"""

import numpy as np
from ml_collections import ConfigDict
from PIL import Image

from fairjax.datasets import raw
from fairjax.experiments import training


def small_photographs() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    office = raw.office31()
    rows = np.flatnonzero(np.isin(office.labels, np.unique(office.labels)[:8]))
    x = np.array([Image.fromarray(office.x[row]).resize((64, 64)) for row in rows])
    return x, np.asarray(office.groups)[rows], np.asarray(office.labels)[rows]


def get_config() -> ConfigDict:
    return training.default_config(small_photographs, k=8)
