"""Python's garbage collector, as a process that lives long and holds much wants it."""

import gc

THRESHOLDS = (20_000, 20, 50)  # the defaults would walk every run in memory several times a second


def calm_the_collector() -> None:
    """Call it once the imports are done."""
    gc.freeze()
    gc.set_threshold(*THRESHOLDS)
