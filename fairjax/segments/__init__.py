"""A table's segments, private and balanced in one release. docs/privacy.md has the proof."""

from fairjax.segments.api import Publication, publish, simulate, simulate_arrays
from fairjax.segments.files import save
