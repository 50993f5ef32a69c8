"""Process-wide set-up that the command and the launch scripts share, and the library never does."""

import contextlib
import importlib.metadata
import importlib.util
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any, TextIO

from tqdm import tqdm

from fairjax._runtime import stages, storage
from fairjax.errors import FairjaxError, FairjaxWarning


def show(result: str, stream: TextIO | None = None) -> None:
    """Prints a result. If the reader has left, as `head` does, the command still goes on.

    Args:
        result: The text.
        stream: Where to print; stdout by default.
    """
    stream = stream or sys.stdout
    try:
        print(result, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def tell(message: str) -> None:
    """Prints a message that is not a result, on stderr."""
    with tqdm.external_write_mode(sys.stderr, nolock=True):  # Above any progress bar.
        show(message, sys.stderr)


@contextlib.contextmanager
def plain_messages() -> Iterator[None]:
    """Sets up a block to speak to the user of a terminal.

    Long stages show their names, and each of the package's warnings is printed once, as a note. A
    user's mistake ends the process with one line and status 2, and an interruption with status 130.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal has an ε.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # It complains of a read-only home.
    with warnings.catch_warnings(), stages.shown():
        show_other_warning = warnings.showwarning
        seen = set()

        def show_warning(message: Any, category: type[Warning], *details: Any) -> None:
            if not issubclass(category, FairjaxWarning):
                show_other_warning(message, category, *details)
            elif str(message) not in seen:
                seen.add(str(message))
                tell(f"note: {message}")

        warnings.simplefilter("always", FairjaxWarning)
        warnings.showwarning = show_warning  # type: ignore[assignment]
        try:
            yield
        except (FairjaxError, OSError) as error:
            remedy = ". Check the path and the free space." if isinstance(error, OSError) else ""
            tell(" ".join([f"error: {error}{remedy}", *getattr(error, "__notes__", ())]))
            sys.exit(2)
        except KeyboardInterrupt as interruption:
            tell(": ".join(["interrupted", *getattr(interruption, "__notes__", ())]))
            sys.exit(130)


def compile_quickly() -> None:
    """Has XLA compile for a CPU in about half the time, into code that is about as fast.

    It must come before JAX's first computation. The user's own flags and accelerators are left be.
    """
    if "XLA_FLAGS" in os.environ:
        return
    if importlib.util.find_spec("jax_plugins") or importlib.util.find_spec("libtpu"):
        return
    os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=1"
    if importlib.metadata.version("jaxlib").startswith("0.10."):  # Later ones abort at these flags.
        os.environ["XLA_FLAGS"] += (
            " --xla_cpu_use_fusion_emitters=false"
            " --xla_backend_extra_options=xla_cpu_disable_loop_unrolling"
        )


def cache_compiled_code() -> None:
    """Keeps XLA's output between runs, unless the user has set up JAX's cache already.

    Data reach compiled functions as arguments, so the cache holds shapes and no values.
    """
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    if folder := storage.lasting("xla"):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
