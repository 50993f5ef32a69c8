"""The work of `fairjax name`: the names go into a result's model, tables and page."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from fairjax import fair
from fairjax._runtime import outputs, storage
from fairjax.commands import assignments
from fairjax.errors import InputError, note
from fairjax.report import names as page_names

_Lines = Iterator[list[str]]


def parsed(names: Sequence[str] | Mapping[int, str]) -> dict[int, str]:
    """Reads texts such as "0=Loyal", or a dict, as each cluster's name."""
    if isinstance(names, Mapping):
        return dict(names)
    by_cluster: dict[int, str] = {}
    for text in [names] if isinstance(names, str) else names:
        number, equals, name = text.partition("=")
        if not (equals and number.strip().isdecimal()):
            raise InputError(
                f"{text!r} is not a cluster's number and a name. Write 0=Loyal, with quotes "
                'around a name that has spaces: "1=At risk".'
            )
        if int(number) in by_cluster:
            raise InputError(f"Cluster {int(number)} is named twice. Give it one name.")
        by_cluster[int(number)] = name
    return by_cluster


def write(folder: Path, earlier: fair.Model, model: fair.Model) -> list[str]:
    """Replaces a saved model by the same with other names, and amends the files beside it.

    Args:
        folder: A result, or a model alone.
        earlier: The model that it holds.
        model: That model with the new names.

    Returns:
        The entries that were written. One that someone has edited stays as it is, with a note.
    """
    if not (folder / "model").is_dir():
        fair.save(model, folder)
        return [*outputs.MODEL]

    def of_assignments(lines: _Lines) -> _Lines:
        return _named_assignments(lines, bool(earlier.names), model.names)

    def of_profiles(lines: _Lines) -> _Lines:
        return _named_profiles(lines, earlier.names, model.names)

    tables = {"assignments.csv": of_assignments, outputs.PROFILES: of_profiles}
    with outputs.amending(folder, ["model"]) as stage:
        fair.save(model, stage / "model")
        for file, amend in tables.items():
            if _may_amend(folder / file):
                _rewrite(folder / file, stage / file, amend)
        if _may_amend(report := folder / "report.html"):
            page = report.read_text(encoding="utf-8")
            if page_names.has_places(page):
                (stage / report.name).write_text(page_names.filled(page, model.names), "utf-8")
            else:
                note(f"{report} is of an earlier release, and has no place for names.")
        return [path.name for path in outputs.contents(stage)]


def _may_amend(path: Path) -> bool:
    if path.is_file() and not outputs.is_ours(path):
        note(f"{path} has been edited, so it stays as it is.")
        return False
    return path.is_file()


def _rewrite(source: Path, target: Path, amend: Callable[[_Lines], _Lines]) -> None:
    csv.field_size_limit(2**31 - 1)  # A kept cell may be a long text.
    with source.open(encoding="utf-8", newline="") as file:
        lines = amend(csv.reader(file))
        storage.write_csv(target, next(lines), lines)


def _named_assignments(lines: _Lines, had_names: bool, names: Sequence[str]) -> _Lines:
    header = next(lines)
    start = len(outputs.ASSIGNED)
    while header[start : start + 1] == [outputs.PROBABILITY.format(start - len(outputs.ASSIGNED))]:
        start += 1
    end = start + had_names
    kept = assignments.renamed(dict.fromkeys(header[end:], ()), has_names=bool(names))
    yield [*header[:start], *[outputs.NAME] * bool(names), *kept]
    cells = {str(cluster): storage.as_plain_text(name) for cluster, name in enumerate(names)}
    for line in lines:
        yield [*line[:start], *[cells.get(line[1], "")] * bool(names), *line[end:]]


def _named_profiles(lines: _Lines, earlier: Sequence[str], names: Sequence[str]) -> _Lines:
    """A cluster that never had a name keeps its description. Published profiles have neither."""
    header = next(lines)
    yield header
    cells = {str(cluster): "" for cluster, name in enumerate(earlier) if name}
    cells |= {
        str(cluster): storage.as_plain_text(name) for cluster, name in enumerate(names) if name
    }
    for line in lines:
        if header[1] == outputs.NAME:
            line[1] = cells.get(line[0], line[1])
        yield line
