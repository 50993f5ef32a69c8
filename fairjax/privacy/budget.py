"""An account of the ε and δ that releases of one data set have spent, kept in a file."""

import contextlib
import datetime
import os
import shutil
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from fairjax._runtime import folders, storage
from fairjax.errors import InputError
from fairjax.privacy import guarantee


class BudgetError(InputError):
    """A release would pass a budget's total, or is under other terms than its earlier ones."""


class Charge(NamedTuple):
    """One release. Its `release_id` is also in its tree's privacy.json."""

    time: str
    epsilon: float
    delta: float
    release_id: str


class Statement(NamedTuple):
    """A budget at one moment. Its first release fixes `unit` and `sensitivity`."""

    total_epsilon: float
    total_delta: float
    unit: str | None = None
    sensitivity: float | None = None
    releases: tuple[Charge, ...] = ()

    @property
    def spent(self) -> tuple[float, float]:
        """The releases' ε and δ, each added up."""
        return float(self._spent("epsilon")), float(self._spent("delta"))

    @property
    def left(self) -> tuple[float, float]:
        """The ε and δ that may still be spent."""
        return float(self._left("epsilon")), float(self._left("delta"))

    def describe(self) -> str:
        """What was spent, and what is left."""
        totals = self.total_epsilon, self.total_delta
        lines = [
            f"{sign}: {spent:g} spent of {total:g}, and {left:g} left"
            for sign, spent, total, left in zip("εδ", self.spent, totals, self.left, strict=True)
        ]
        if not self.releases:
            lines.append("No release yet. The first one fixes the unit and sensitivity.")
            return "\n".join(lines)
        lines.append(f"Unit: {self.unit}, at sensitivity {self.sensitivity:g}\n")
        lines.append(f"{'time':<27}{'ε':<10}{'δ':<10}release_id")
        lines += [
            f"{c.time:<27}{c.epsilon:<9g} {c.delta:<9g} {c.release_id}" for c in self.releases
        ]
        return "\n".join(lines)

    def _spent(self, name: str) -> Fraction:
        return sum((_exact(getattr(charge, name)) for charge in self.releases), Fraction())

    def _left(self, name: str) -> Fraction:
        return _exact(getattr(self, f"total_{name}")) - self._spent(name)


class Budget:
    """The account in a file that `Budget.open` or `fairjax budget --total` made.

    Any number of processes may share it. Pass it to `release` as `budget`.
    """

    def __init__(self, path: "storage.PathLike | Budget") -> None:
        self.path: Path = path.path if isinstance(path, Budget) else Path(path)

    def __repr__(self) -> str:
        return f"Budget({str(self.path)!r})"

    @classmethod
    def open(cls, path: storage.PathLike, total: float, delta: float = 0.0) -> "Budget":
        """Starts an account of this much ε and δ, in a file that does not exist yet."""
        try:
            guarantee.check_epsilon(total, 1.0)
        except InputError:
            raise InputError(f"The total is {total}. Give a finite ε above zero.") from None
        budget, empty = cls(path), Statement(float(total), guarantee.checked_delta(delta))
        guarantee.check_private(guarantee.Terms("", empty.total_epsilon, delta=empty.total_delta))
        with budget._locked() as file:
            if file.exists():
                raise InputError(
                    f"{path} exists already. A budget is never reset or raised, since what was "
                    "spent stays spent. Leave out --total to see it, or name a new file."
                )
            _write(file, empty)
        return budget

    def statement(self) -> Statement:
        """What the file says now."""
        if not self.path.is_file():
            raise InputError(
                f"There is no budget {self.path}. Open one with `fairjax budget {self.path} "
                "--total E`, or check the name."
            )
        content = storage.read_document(self.path, "budget")
        try:
            return _parsed(content)
        except (InputError, KeyError, TypeError):
            raise InputError(
                f"The budget {self.path} is damaged. Restore it from a copy."
            ) from None

    def check(self, terms: guarantee.Terms) -> Statement:
        """Refuses a release that the account can't take. It spends nothing."""
        now = self.statement()
        if now.releases and (now.unit, now.sensitivity) != (terms.unit, terms.sensitivity):
            raise BudgetError(
                f"{self.path} counts releases under the unit {now.unit} at sensitivity "
                f"{now.sensitivity:g}, and this one is under {terms.unit} at "
                f"{terms.sensitivity:g}. Such promises don't add up. Use the budget's terms."
            )
        totals = ("epsilon", "ε", now.total_epsilon), ("delta", "δ", now.total_delta)
        for name, sign, total in totals:
            if _exact(asked := getattr(terms, name)) > (left := now._left(name)):
                remedy = (
                    f"Give --{name} {float(left)} or less." if left else "There is none to spend."
                )
                raise BudgetError(
                    f"This release takes {sign} = {asked:g}, and the budget {self.path} has "
                    f"{float(left):g} left of {total:g}. {remedy}"
                )
        return now

    def spend(self, terms: guarantee.Terms, release_id: str) -> None:
        """Checks and records a release in one step. When this returns, the record is on disk."""
        self.statement()
        with self._locked() as file:
            now = self.check(terms)
            time = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
            releases = *now.releases, Charge(time, terms.epsilon, terms.delta, release_id)
            fixed = now._replace(unit=terms.unit, sensitivity=terms.sensitivity)
            _write(file, fixed._replace(releases=releases))

    @contextlib.contextmanager
    def _locked(self) -> Iterator[Path]:
        """The file gets replaced, so the lock is on another. It ends with its process."""
        file = self.path.resolve()  # All links to it share one account.
        folders.check_writable(file.parent)
        file.parent.mkdir(parents=True, exist_ok=True)
        # It holds nothing, and every user who shares the budget must be able to open it.
        with filelock.FileLock(file.with_name(f".{file.name}.lock"), mode=0o666):
            yield file


@contextlib.contextmanager
def after_charge(
    budget: "storage.PathLike | Budget | None", terms: guarantee.Terms
) -> Iterator[None]:
    """Has any error say that the release was paid for, since trying again costs as much again."""
    try:
        yield
    except BaseException as error:
        if budget is not None:
            error.add_note(
                f"ε = {terms.epsilon:g} was spent from {Budget(budget).path} all the same, and "
                "another try spends it again."
            )
        raise


def _exact(number: float) -> Fraction:
    """The number as it was typed, so that three times 0.1 is 0.3."""
    return Fraction(repr(float(number)))


def _parsed(content: dict[str, Any]) -> Statement:
    found = Statement(*(content[name] for name in Statement._fields))
    found = found._replace(releases=tuple(Charge(**charge) for charge in content["releases"]))
    for epsilon, delta in (found[:2], *(charge[1:3] for charge in found.releases)):
        guarantee.check_epsilon(epsilon, 1.0)
        guarantee.checked_delta(float(delta) if isinstance(delta, int | float) else "")
    if found.releases and (found.unit, found.sensitivity) != (guarantee.ROW, 1):
        guarantee.checked_terms(str(found.unit), 1.0, found.sensitivity)
    return found


def _write(file: Path, statement: Statement) -> None:
    releases = [charge._asdict() for charge in statement.releases]
    content = storage.header("budget") | statement._asdict() | {"releases": releases}
    with folders.staged_file(file) as part:
        storage.write_json(part, content)
        if file.exists():
            shutil.copymode(file, part)
            with contextlib.suppress(OSError, AttributeError):  # Its group may be who shares it.
                os.chown(part, -1, file.stat().st_gid)
    folders.flush_names(file.parent)
