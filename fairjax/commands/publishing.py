"""The work of `fairjax publish`: a table's segments, or the topics of one of its columns."""

import contextlib
from pathlib import Path
from typing import Any, NamedTuple

from fairjax._runtime import outputs
from fairjax._runtime.storage import PathLike
from fairjax.errors import InputError
from fairjax.io import text
from fairjax.io.known_layout import Header
from fairjax.io.tables import open_table
from fairjax.privacy.budget import after_charge
from fairjax.schema.declared import Declared
from fairjax.segments import Publication, Topics, api, files, publish_topics, reading
from fairjax.segments.topics.api import MOST_TOPICS


class Request(NamedTuple):
    """The flags of `commands.publish` that both kinds of release have."""

    table: Path
    k: int
    epsilon: float
    delta: float
    budget: PathLike | None
    person: str | None
    one_row_each: bool


def segments(
    request: Request, declared: Declared, min_ratio: float, out: Path, overwrite: bool
) -> Publication:
    """Releases the segments of the columns in a public schema, and writes their folder."""
    if declared.schema is None:
        raise InputError(
            "Give --schema, a public schema of the columns; or for topics, --text or --vector."
        )
    terms = api.checked_terms(request.k, request.epsilon, request.delta, min_ratio, request.person)
    public = reading.public_of(declared.schema, declared.sensitive, declared)
    writing = outputs.writing(out, outputs.PUBLISHED, overwrite, private=True)
    with contextlib.ExitStack() as paid, writing as stage:
        rows = reading.open_rows(request.table, public, declared)
        frame = api.private_values(rows, public, request.person, request.one_row_each)
        publication = api.of_values(frame, public, request.k, terms, min_ratio, request.budget)
        paid.enter_context(after_charge(request.budget, terms))
        files.write(publication, stage)
    return publication


def topics(
    request: Request,
    declared: Declared,
    column: dict[str, Any],
    vocabulary: PathLike | None,
    out: Path,
    overwrite: bool,
) -> Topics:
    """Releases the topics of the `column` that `publish_topics` names, and writes their folder."""
    if declared.schema or declared.sensitive:
        raise InputError(
            "Topics are of one column alone, and are not balanced. Leave out --schema and "
            "--sensitive."
        )
    table, k, epsilon, delta, budget, person, one_row_each = request
    terms = api.checked_terms(k, epsilon, delta, person=person, most=MOST_TOPICS)
    words = None if vocabulary is None else _public_words(Path(vocabulary), table)
    names = [name for name in (column["text"] or column["vector"], person) if name]
    writing = outputs.writing(out, outputs.TOPICS, overwrite, private=True)
    with contextlib.ExitStack() as paid, writing as stage:
        released = publish_topics(
            open_table(table, declared, header=Header(names, is_first=True)),
            k,
            epsilon,
            delta,
            **column,
            vocabulary=words,
            budget=budget,
            person=person,
            one_row_each=one_row_each,
        )
        paid.enter_context(after_charge(budget, terms))
        files.write(released, stage)
    return released


def _public_words(path: Path, table: Path) -> list[str]:
    content = text.read_bytes(path)
    if table.is_file() and content == text.read_bytes(table):
        raise InputError(
            f"{path} holds the private rows, and its lines would be published. Give --vocabulary a "
            "list from a public source."
        )
    return text.decode(content, path).splitlines()
