"""Private segments of a table, and private topics of texts. docs/privacy.md has the proofs."""

from fairjax.segments.api import Publication, publish, simulate, simulate_arrays
from fairjax.segments.files import save
from fairjax.segments.topics.api import Topics, publish_topics, simulate_topics
