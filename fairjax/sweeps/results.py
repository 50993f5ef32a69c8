"""What a sweep gives, and how it keeps its finished trials."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from ml_collections import ConfigDict

from fairjax import fair
from fairjax._runtime import folders, hosts, storage, workdirs
from fairjax.errors import InputError, note
from fairjax.fair.deep.parts import Parts
from fairjax.sweeps.plans import Trial

Row = dict[str, Any]

FILES = ("results.csv", "pareto.png", "chosen_config.json", "model", "metrics.json")


@dataclasses.dataclass(frozen=True, eq=False)
class Sweep:
    """A finished sweep.

    Attributes:
        table: A row for each trial, with its settings and metrics; results.csv.
        chosen: The number of the chosen trial, which is its row's too.
        config: That trial's whole config.
        figure: Quality against fairness or privacy, with the Pareto front.
        model: That trial's model, for fair clustering. Only the first of several hosts has it.
    """

    table: pd.DataFrame = dataclasses.field(repr=False)
    chosen: int
    config: ConfigDict = dataclasses.field(repr=False)
    figure: Figure = dataclasses.field(repr=False)
    model: fair.Model | None = dataclasses.field(default=None, repr=False)


class TrialStore:
    """The finished trials' rows and models: in a workdir's trials/, or else in memory."""

    def __init__(self, workdir: Path | None) -> None:
        self.workdir = workdir
        self.rows: dict[int, Row] = {row["trial"]: row for row in hosts.on_first(self._read)}
        self._models: dict[int, fair.Model] = {}

    def add(self, make_row: Callable[[], Row], model: fair.Model | None = None) -> None:
        """Keeps a trial. The first host makes its row, and tells the others."""
        row = hosts.on_first(lambda: self._keep(make_row(), model))
        self.rows.setdefault(row["trial"], row)

    def model(self, trial: int, parts: Parts) -> fair.Model | None:
        """A finished trial's model, on the first host."""
        if self.workdir is None or not hosts.is_first():
            return self._models.get(trial)
        folder = self.workdir / "trials" / str(trial)
        return fair.load(folder, **parts.for_prediction())

    def check_no_earlier_table_default(self) -> None:
        """Refuses to add today's default for tables to trials of an earlier release's."""
        hosts.on_first(self._check_models)

    def table(self, settings: Sequence[Trial]) -> pd.DataFrame:
        """Each trial's number, the given settings, and its row."""
        rows = [{"trial": n} | trial | self.rows[n] for n, trial in enumerate(settings)]
        return pd.DataFrame(rows)

    def write(self, sweep: Sweep | pd.DataFrame, config: Mapping[str, Any] | None = None) -> None:
        """Writes a sweep with its chosen config, or only the table if no trial can be chosen."""
        if (workdir := self.workdir) is not None:
            hosts.on_first(lambda: _write(workdir, sweep, config or {}))

    def _check_models(self) -> None:
        for path in self.workdir.glob("trials/[0-9]*/model/model.json") if self.workdir else ():
            stored = storage.read_document(path, "model")
            if "rule" not in stored and stored["config"].get("encoder") == "residual":
                raise InputError(
                    f"The finished trials in {self.workdir} are of an earlier default for tables, "
                    "so new ones could not be compared with them. Finish the sweep with the "
                    "release that began it, or pass --overwrite to start again."
                )

    def _read(self) -> list[Row]:
        rows = []
        for path in self.workdir.glob("trials/[0-9]*/trial.json") if self.workdir else ():
            try:
                rows.append(storage.read_document(path, "trial")["row"])
            except storage.NewerFormatError:
                raise
            except (InputError, KeyError):
                note(f"{path} is damaged, so that trial will run again.")
        return rows

    def _keep(self, row: Row, model: fair.Model | None) -> Row:
        if row["trial"] in self.rows:  # Its chunk was cut short while it was being kept.
            return row
        if self.workdir is None:
            self._models |= {} if model is None else {row["trial"]: model}
            return row
        (self.workdir / "trials").mkdir(exist_ok=True)
        folders.tidy(self.workdir / "trials")
        with folders.staged(self.workdir / "trials") as stage:
            (folder := stage / str(row["trial"])).mkdir()
            if model is not None:
                fair.save(model, folder / "model")
            content = storage.header("trial") | {"row": row}
            storage.write_json(folder / "trial.json", content)
        return row


@contextlib.contextmanager
def store_in(
    workdir: storage.PathLike | None,
    config: Mapping[str, Any],
    trials: Sequence[Trial],
    inputs: Callable[[], Mapping[str, Any]],
    overwrite: bool,
    chosen: Sequence[str] = (),
) -> Iterator[TrialStore]:
    """Holds any workdir for this sweep.

    Args:
        workdir: The sweep's folder, or None to keep its trials in memory.
        config: What the trials have in common.
        trials: Each trial's changes.
        inputs: Describes the data, as for `workdirs.claim`.
        overwrite: Remove an earlier sweep first.
        chosen: The fields whose values were defaults.

    Yields:
        The store of its trials.
    """
    if workdir is None:
        yield TrialStore(None)
        return
    numbered = {f"trial {number}": trial for number, trial in enumerate(trials)}
    names = "trials", *FILES
    with workdirs.claim(workdir, config, {**inputs(), **numbered}, names, overwrite, chosen):
        yield TrialStore(Path(workdir))


def _write(workdir: Path, sweep: Sweep | pd.DataFrame, config: Mapping[str, Any]) -> None:
    table = sweep.table if isinstance(sweep, Sweep) else sweep
    cells = table.astype(object).where(table.notna(), None)
    rows = (
        [storage.as_plain_text(cell) if isinstance(cell, str) else cell for cell in row]
        for row in cells.itertuples(index=False)
    )
    with folders.staged(workdir) as stage:
        storage.write_csv(stage / "results.csv", list(table), rows)
        if isinstance(sweep, Sweep):
            sweep.figure.savefig(stage / "pareto.png")
            storage.write_json(stage / "chosen_config.json", config)
            if sweep.model is not None:
                fair.save(sweep.model, stage / "model")
