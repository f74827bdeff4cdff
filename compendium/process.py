"""Sets up the process of a command or of its worker. A program that calls the library keeps its own settings."""

import atexit
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_is_owned = False


def own_this_process() -> None:
    global _is_owned
    _is_owned = True
    # The commands make many small records and few cycles, so frequent collections are wasted.
    gc.set_threshold(50_000, 20, 100)
    atexit.register(gc.freeze)  # Else Python searches every object for cycles, several times, as it exits.
    # NumPy would start a thread for each core, and each spins for a while. No command multiplies matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@contextmanager
def lasting_objects() -> Iterator[None]:
    """Spare the collector the objects that are made inside. They have no cycles, and are still freed when unused."""
    if not (_is_owned and gc.isenabled()):
        yield
        return
    gc.collect(0)
    gc.disable()
    try:
        yield
    finally:
        # These two move everything to the oldest generation, without looking at it.
        gc.freeze()
        gc.unfreeze()
        gc.enable()
