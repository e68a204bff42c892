"""Lets the command line watch a flow, whose parameters can't hold a function."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

Advance = Callable[[], None]
ProgressBar = Callable[[str, int], AbstractContextManager[Advance]]

progress_bar: ContextVar[ProgressBar] = ContextVar(
    "progress_bar", default=lambda description, total: nullcontext(lambda: None)
)
