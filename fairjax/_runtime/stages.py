"""A line on the terminal for long work that has no steps to count: its name, and the time so far.

It holds no value or count of the data, so a private command may show it too.
"""

import contextlib
import contextvars
import sys
import threading
from collections.abc import Iterator

from tqdm import tqdm

_DELAY = 2.0  # Seconds before a stage shows itself.
_TICK = 0.5  # Seconds between updates.
_are_shown = contextvars.ContextVar("stages are shown", default=False)


@contextlib.contextmanager
def shown(wanted: bool = True) -> Iterator[None]:
    """Turns on the display of stages within the block.

    Args:
        wanted: If False, the display stays as an outer call has set it; by default it is off.

    Yields:
        Nothing.
    """
    token = _are_shown.set(wanted or _are_shown.get())
    try:
        yield
    finally:
        _are_shown.reset(token)


@contextlib.contextmanager
def stage(name: str) -> Iterator[None]:
    """Shows the name of the work in a block, or in a decorated function, after two seconds.

    Nothing is shown outside `shown`, or if stderr is no terminal.

    Args:
        name: What the work is. It must hold nothing of the data.

    Yields:
        Nothing.
    """
    if not (_are_shown.get() and sys.stderr and sys.stderr.isatty()):
        yield
        return
    done = threading.Event()

    def tick() -> None:
        if not done.wait(_DELAY):
            with tqdm(desc=name, bar_format="{desc}: {elapsed}", leave=False) as line:
                while not done.wait(_TICK):
                    line.refresh()

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
