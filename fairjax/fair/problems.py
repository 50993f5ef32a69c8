"""Users' rows and config, checked and prepared once for any number of runs on them."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
import pandas as pd

from fairjax import limits
from fairjax._runtime import workdirs
from fairjax.fair import config as configuration
from fairjax.fair import recipes
from fairjax.fair.alignment import shifts
from fairjax.fair.core import sampling
from fairjax.fair.core.interface import Trainer
from fairjax.fair.core.toolkit import Fitted, Toolkit
from fairjax.fair.inputs.features import FeaturePreprocessor
from fairjax.fair.inputs.preprocessing import Preprocessor
from fairjax.fair.inputs.rows import Rows
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.model import AnyPreprocessor, Model
from fairjax.fair.nets import running
from fairjax.fair.parts import Parts
from fairjax.fair.recipes import Recipe
from fairjax.images import LazyImages


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """All that training needs but for a key: a `trainer`, its `data` and its `hyper`."""

    rows: Rows
    recipe: Recipe
    preprocessor: AnyPreprocessor
    host_data: sampling.Data
    shift: float | None = None  # Of the groups, if it is to decide `align_groups`.

    @property
    def trainer(self) -> Trainer:
        """The method's pure functions."""
        return self.kit.trainer

    @functools.cached_property
    def data(self) -> sampling.Data:
        """The prepared rows `x` and their `groups`, on the default device."""
        return jax.device_put(self.host_data)

    @property
    def hyper(self) -> dict[str, Any]:
        """The config's real numbers by name."""
        return recipes.hyper_of(self.config, self.recipe.ignored)

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        """The settings as plain JSON, with nothing left open."""
        fields = configuration.described(self.recipe.fields)
        if self.shift is not None:
            fields["align_groups"] = self.shift >= shifts.LEAST
        if self._parts.encoder is not None:
            columns = len(self.rows.group_names) if fields["group_norm"] else 1
            fields["embedding_dim"] = _embedding_size(self._parts, self.preprocessor.shape, columns)
        return fields

    def model(self, fitted: Fitted) -> Model:
        """The model of a trainer's result, with the numbers that it was trained with."""
        config = self.config | {name: dict(v) for name, v in self.config.items() if type(v) is dict}
        for name, value in self.hyper.items():
            if (used := np.float32(fitted.hyper[name])) != value:
                section, _, field = name.rpartition(".")
                (config[section] if section else config)[field] = float(str(used))
        rows, parts = self.rows, Parts(self._parts.encoder, method=self._parts.method)
        variables, centers, pricing = jax.device_put(
            (fitted.variables, fitted.centers, fitted.pricing)
        )
        ranges = rows.inputs.pixel_ranges if isinstance(rows.inputs, LazyImages) else {}
        rare = np.flatnonzero(np.bincount(rows.groups) < limits.LEAST_SHOWN).tolist()
        about = rows.sensitive, ranges, parts, self.shift, pricing, tuple(rare)
        return Model(config, rows.group_names, self.preprocessor, variables, centers, *about)

    @functools.cached_property
    def kit(self) -> Toolkit:
        """What the trainer is built from."""
        sizes = self.preprocessor.shape, len(self.rows.group_names)
        return recipes.toolkit(self.config, self._parts, *sizes)

    @property
    def leeway(self) -> workdirs.Leeway:
        """How a stored config of the same run may differ."""
        return workdirs.Leeway(self.recipe.unset, self.recipe.ignored, configuration.BEFORE)

    @property
    def _parts(self) -> Parts:
        return configuration.parts_of(self.recipe.fields)


@functools.lru_cache(maxsize=8)
def _embedding_size(parts: Parts, input_shape: tuple[int, ...], columns: int) -> int:
    """Traced once, and not for each trial of a sweep."""
    assert parts.encoder is not None
    return running.embedding_size(parts.encoder, input_shape, columns)


def resolve(rows: Rows, config: configuration.Config) -> Recipe:
    """A config, read for these rows."""
    return recipes.resolve(config, rows.inputs.shape, len(rows.group_names))


def prepare(rows: Rows, recipe: Recipe) -> Problem:
    """Prepares the rows as the recipe says."""
    inputs, fields = rows.inputs, recipe.fields
    preprocessor: AnyPreprocessor
    if isinstance(inputs, pd.DataFrame):
        # Fewer rows than can have a cluster must not set a column's scale either.
        wild = (
            0
            if "min_size" in recipe.ignored
            else min(fields["min_size"], len(inputs) // 100 + 1) - 1
        )
        # Scaled up, a rare category would set its few members far apart, often of one group.
        one_hot = fields["fairness"] == "balance"
        preprocessor = TablePreprocessor.fit(inputs, fields["keep_ids"], wild, one_hot)
    elif fields["features"] != "input":
        preprocessor = FeaturePreprocessor.fit(inputs, rows.groups, fields)
    else:
        preprocessor = Preprocessor.fit(inputs, fields["image_size"])
    data = sampling.make_data(preprocessor(inputs), rows.groups, len(rows.group_names))
    is_open = fields["align_groups"] is None
    shift = shifts.measure(np.asarray(data.x), rows.groups, fields["k"]) if is_open else None
    return Problem(rows, recipe, preprocessor, data, shift)
