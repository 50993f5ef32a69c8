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
    """One release in a budget. Its `release_id` is also in the release's privacy.json."""

    time: str
    epsilon: float
    delta: float
    release_id: str


class Statement(NamedTuple):
    """A budget at one moment.

    Attributes:
        total_epsilon: The most ε that the releases may add up to.
        total_delta: The most δ that the releases may add up to.
        unit: The unit of privacy, which the first release fixes.
        sensitivity: The sensitivity, which the first release fixes too.
        releases: The charges so far, oldest first.
    """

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
        """Says what was spent and what is left, and lists the releases."""
        totals = self.total_epsilon, self.total_delta
        lines = [
            f"{symbol}: {spent:g} spent of {total:g}, and {left:g} left"
            for symbol, spent, total, left in zip("εδ", self.spent, totals, self.left, strict=True)
        ]
        if not self.releases:
            lines.append("No release yet. The first one fixes the unit and sensitivity.")
            return "\n".join(lines)
        lines.append(f"Unit: {self.unit}, at sensitivity {self.sensitivity:g}\n")
        lines.append(f"{'time':<27}{'ε':<10}{'δ':<10}release_id")
        lines += [
            f"{charge.time:<27}{charge.epsilon:<9g} {charge.delta:<9g} {charge.release_id}"
            for charge in self.releases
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
        """Starts an account in a file that does not exist yet.

        Args:
            path: The new file.
            total: The most ε that all releases together may spend.
            delta: The most δ that all releases together may spend.

        Returns:
            The budget, with nothing spent.

        Raises:
            InputError: If the file exists, or no private release could have such totals.
        """
        try:
            guarantee.check_epsilon(total, 1.0)
        except InputError:
            raise InputError(f"The total is {total}. Give a finite ε above zero.") from None
        budget = cls(path)
        empty = Statement(float(total), guarantee.checked_delta(delta))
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
        """Reads the account as it stands now.

        Returns:
            The totals, and the releases so far.

        Raises:
            InputError: If the file is missing or damaged.
        """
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
        """Refuses a release that the account can't take, and spends nothing.

        Args:
            terms: The release's unit, sensitivity, ε and δ.

        Returns:
            The account as it stands.

        Raises:
            BudgetError: If too little is left, or earlier releases had another unit or sensitivity.
        """
        account = self.statement()
        if account.releases and (account.unit, account.sensitivity) != (
            terms.counted_unit,
            terms.sensitivity,
        ):
            raise BudgetError(
                f"{self.path} counts releases under the unit {account.unit} at sensitivity "
                f"{account.sensitivity:g}, and this one is under {terms.counted_unit} at "
                f"{terms.sensitivity:g}. Such promises don't add up. Use the budget's terms."
            )
        totals = ("epsilon", "ε", account.total_epsilon), ("delta", "δ", account.total_delta)
        for name, symbol, total in totals:
            asked = getattr(terms, name)
            left = account._left(name)
            if _exact(asked) > left:
                remedy = (
                    f"Give --{name} {float(left)} or less." if left else "There is none to spend."
                )
                raise BudgetError(
                    f"This release takes {symbol} = {asked:g}, and the budget {self.path} has "
                    f"{float(left):g} left of {total:g}. {remedy}"
                )
        return account

    def spend(self, terms: guarantee.Terms, release_id: str) -> None:
        """Checks and records a release in one step. When this returns, the record is on disk.

        Args:
            terms: The release's unit, sensitivity, ε and δ.
            release_id: Ties the record to the release's privacy.json.

        Raises:
            BudgetError: As `check` does.
        """
        self.statement()  # Refuses a missing account before a lock file is made for it.
        with self._locked() as file:
            account = self.check(terms)
            time = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
            releases = *account.releases, Charge(time, terms.epsilon, terms.delta, release_id)
            charged = account._replace(
                unit=terms.counted_unit, sensitivity=terms.sensitivity, releases=releases
            )
            _write(file, charged)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[Path]:
        """Holds the account's lock, which ends with its process at the latest, and yields the file.

        Each write replaces the account's file, so the lock is on a second file beside it.
        """
        file = self.path.resolve()  # All links to it share one account.
        folders.check_writable(file.parent)
        file.parent.mkdir(parents=True, exist_ok=True)
        # The lock file is empty, and every user who shares the budget must be able to open it.
        with filelock.FileLock(file.with_name(f".{file.name}.lock"), mode=0o666):
            yield file


@contextlib.contextmanager
def after_charge(
    budget: "storage.PathLike | Budget | None", terms: guarantee.Terms
) -> Iterator[None]:
    """Adds to any error in its block a note that ε was spent, since a retry spends it again.

    Args:
        budget: The account that was charged. Without one, errors pass unchanged.
        terms: The terms of the release that was paid for.

    Yields:
        Nothing; the block holds the work that follows the charge.
    """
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
    """The statement in a budget's JSON. Any amount or unit that no release could have raises."""
    account = Statement(*(content[name] for name in Statement._fields))
    account = account._replace(releases=tuple(Charge(**charge) for charge in content["releases"]))
    amounts = [(account.total_epsilon, account.total_delta)]
    amounts += [(charge.epsilon, charge.delta) for charge in account.releases]
    for epsilon, delta in amounts:
        guarantee.check_epsilon(epsilon, 1.0)
        # `checked_delta` takes None for 0, but in a file a δ that is no number is damage.
        guarantee.checked_delta(float(delta) if isinstance(delta, int | float) else "")
    if account.releases and (account.unit, account.sensitivity) != (guarantee.ROW, 1):
        unit = "event" if str(account.unit).startswith("meeting (") else str(account.unit)
        guarantee.checked_terms(unit, 1.0, account.sensitivity)
    return account


def _write(file: Path, statement: Statement) -> None:
    releases = [charge._asdict() for charge in statement.releases]
    content = storage.header("budget") | statement._asdict() | {"releases": releases}
    with folders.staged_file(file) as staged:
        storage.write_json(staged, content)
        if file.exists():
            shutil.copymode(file, staged)
            # The users who share the budget may do so through the file's group.
            with contextlib.suppress(OSError, AttributeError):
                os.chown(staged, -1, file.stat().st_gid)
    folders.flush_names(file.parent)
