"""Runs the reading of pictures ahead of their use, in Grain's threads.

Pillow decodes and resizes without the interpreter's lock. So threads use every core as processes
would, and no picture is copied between processes.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from joblib import cpu_count

Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_THREADS = 16  # More would only wait for the interpreter's lock.


@contextlib.contextmanager
def ahead(
    load: Callable[[Task], Result], tasks: Sequence[Task], threads: int | None = None
) -> Iterator[Iterator[Result]]:
    """Loads tasks in the background, a bounded number ahead of the caller.

    Args:
        load: Does one task. It must be safe to call from several threads at once.
        tasks: In the order in which their results are wanted.
        threads: How many tasks are under way at once; by default one for each core.

    Yields:
        An iterator of the results, in order. The threads stop when the block ends.
    """
    if len(tasks) < 2:
        yield map(load, tasks)
        return
    import grain  # It takes half a second to load, and tables need none of it.

    threads = threads or min(cpu_count(), _MOST_THREADS)
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    results = iter(grain.MapDataset.source(tasks).map(load).to_iter_dataset(options))
    with contextlib.closing(results):
        yield results
