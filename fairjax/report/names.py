"""Puts the clusters' names into a finished page, so that naming them needs none of the rows."""

import html
import re
from collections.abc import Sequence

# A user's text is escaped, so it can't hold this.
_PLACE = re.compile(r'(<bdi class="name" data-cluster="(\d+)">)[^<]*')


def filled(page: str, names: Sequence[str]) -> str:
    """Returns the page with these names, by the clusters' numbers, in place of any earlier ones."""
    name_of = {str(cluster): html.escape(name) for cluster, name in enumerate(names)}
    return _PLACE.sub(lambda place: place[1] + name_of.get(place[2], ""), page)


def has_places(page: str) -> bool:
    """Tells whether a page can take names."""
    return bool(_PLACE.search(page))
