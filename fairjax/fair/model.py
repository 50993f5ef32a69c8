"""A fitted model: how it prepares users' rows, the rule that assigns them, and how it was made."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fairjax.errors import InputError
from fairjax.fair import scorecard
from fairjax.fair.deep.network import Network
from fairjax.fair.embeddings import Corrected
from fairjax.fair.info import FitInfo, Outcome
from fairjax.fair.inputs.arrays import Preprocessor, are_texts, checked_inputs
from fairjax.fair.inputs.features import FeaturePreprocessor
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.rule import Rule
from fairjax.images.lazy import LazyImages
from fairjax.metrics import categories
from fairjax.schema.fields import Field, Schema

AnyPreprocessor = Preprocessor | FeaturePreprocessor | TablePreprocessor

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """What `fit` learns.

    Attributes:
        config: The settings that its method read, with none left open. Parts are only named.
        rule: Assigns prepared rows.
        info: What was optimized, why, and how it came out.
        preprocessor: Prepares users' rows.
        group_names: The groups seen in training, sorted.
        sensitive: The names of the columns that gave the groups, if any did.
        pixel_ranges: For "integer" and "float" picture files of over 8 bits, the values that were
            taken for black and for white. New pictures are scaled by the same.
        rare_groups: The places in `group_names` of the groups with too few rows to name in a file.
        stand_in: The place of the group that stands for any other, if rare groups were pooled.
        names: What people call each cluster, with "" for one that has no name; or nothing.
    """

    config: dict[str, Any] = dataclasses.field(repr=False)
    rule: Rule = dataclasses.field(repr=False)
    info: FitInfo
    preprocessor: AnyPreprocessor = dataclasses.field(repr=False)
    group_names: tuple[Any, ...]
    sensitive: tuple[str, ...] = ()
    pixel_ranges: dict[str, Sequence[float]] = dataclasses.field(default_factory=dict)
    rare_groups: tuple[int, ...] = ()
    stand_in: int | None = None
    names: tuple[str, ...] = ()

    @property
    def fitted(self) -> Rule:
        """The `rule`, which `apply` takes."""
        return self.rule

    @property
    def centers(self) -> np.ndarray:
        """[k, d] cluster centers, in the space of `embed`."""
        return self.rule.centers

    @property
    def variables(self) -> dict[str, Any]:
        """Its network's "params" and "statistics"; empty if it has no network."""
        embedding = self.rule.embedding
        network = embedding.correction if isinstance(embedding, Corrected) else embedding
        return network.variables if isinstance(network, Network) else {}

    @property
    def has_groups(self) -> bool:
        """Whether it was fitted with a sensitive attribute."""
        return len(self.group_names) > 1

    @property
    def needs_groups(self) -> bool:
        """Whether prediction needs each row's group."""
        return self.rule.needs_groups or self.rule.assign_batch is not None

    @property
    def choice(self) -> str:
        """What a table's clusters start from and why, and whether the model reads the group."""
        return self.info.choice

    @property
    def outcome(self) -> Outcome | None:
        """Whether a search for balance reached its ratio, and at what price."""
        return self.info.outcome

    @property
    def schema(self) -> Schema | None:
        """How it reads a table's columns, if it was fitted on a table."""
        return getattr(self.preprocessor, "schema", None)

    @property
    def group_fields(self) -> list[Field]:
        """How it reads each sensitive column, with the values that it knows as levels."""
        fields = {field.name: field for field in self.schema.having("group")} if self.schema else {}
        known = categories.values_in(self.group_names, len(self.sensitive))
        return [
            dataclasses.replace(fields.get(name, Field(name, "group", "category")), levels=values)
            for name, values in zip(self.sensitive, known, strict=True)
        ]

    @property
    def scorecard(self) -> scorecard.Scorecard | None:
        """Its rule as points for each column, if it is linear in a table's columns."""
        if not isinstance(self.preprocessor, TablePreprocessor):
            return None
        return scorecard.of(self.rule, self.preprocessor)

    def named(self, names: Mapping[int, str]) -> "Model":
        """Gives some clusters names, which reach its report, its predictions and its SQL.

        Args:
            names: By the cluster's number. An empty name takes the earlier one away.

        Returns:
            The model with those names, and any earlier ones of the other clusters.

        Raises:
            InputError: If there is no such cluster, or two would have one name.
        """
        k = len(self.centers)
        new_names = [*self.names] or [""] * k
        for cluster, name in names.items():
            if cluster not in range(k):
                raise InputError(f"There is no cluster {cluster}. Give one from 0 to {k - 1}.")
            new_names[cluster] = " ".join(_CONTROLS.sub(" ", str(name)).split())
        for name in filter(None, new_names):
            if new_names.count(name) > 1:
                raise InputError(f"Two clusters would be called {name!r}. Give each its own name.")
        return dataclasses.replace(self, names=tuple(new_names) if any(new_names) else ())

    def prepare(self, x: Any) -> np.ndarray:
        """Prepares rows for `apply`.

        Args:
            x: Rows of the form that the model was fitted on.

        Returns:
            [n, ...] float32 rows. A blank is NaN if the model places a row by what it has.
        """
        return self.preprocessor(self.checked(x))

    def checked(self, x: Any) -> Any:
        """Checks rows. Pictures that are read on demand get the training set's shape and range."""
        inputs = checked_inputs(x)
        raw_shape = self.preprocessor.raw_shape
        if are_texts(x) and isinstance(self.preprocessor, TablePreprocessor) and raw_shape == (1,):
            return inputs.set_axis([self.preprocessor.columns[0].name], axis=1)
        if isinstance(inputs, LazyImages) and len(raw_shape) == 3:
            return inputs.like(raw_shape, self.pixel_ranges)
        return inputs
