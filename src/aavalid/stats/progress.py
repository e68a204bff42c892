"""How far this process's simulations have come, so that a long run can show that it is moving."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

REPORT_SECONDS = 20.0  # Most commands end sooner, and a log stays short at three lines a minute.


@dataclass
class Progress:
    """It is only ever displayed, so threads share it without a lock."""

    step: str = ""
    """What was begun last, such as 'remedies for revenue at 50/50'."""
    replicates: int = 0

    def __str__(self) -> str:
        return f"{self.step}; {self.replicates:,} A/A tests so far" if self.step else ""


progress = Progress()


@contextmanager
def reporting(report: Callable[[], None], seconds: float) -> Iterator[None]:
    """Calls `report` at that interval, from another thread, until the block ends."""
    has_ended = threading.Event()

    def repeat() -> None:
        while not has_ended.wait(seconds):
            report()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
