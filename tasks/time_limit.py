"""A time limit for work that may never return, such as a custom test that hangs."""

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from typing import TypeVar

from aavalid.errors import AavalidError

_Value = TypeVar("_Value")


class _Abandoned(BaseException):
    """Not an Exception, so that the work's own handlers let it through."""


def within(seconds: float, work: Callable[[], _Value]) -> _Value:
    """Prefect's own limit can't interrupt a blocked thread. This one leaves it behind, and it won't delay the exit."""
    outcome: Future[_Value] = Future()

    def run() -> None:
        with suppress(_Abandoned):
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

    thread = threading.Thread(target=copy_context().run, args=[run], daemon=True)
    thread.start()
    thread.join(min(seconds, threading.TIMEOUT_MAX))
    if outcome.done():
        return outcome.result()
    # An endless loop would slow every other metric. This ends it at its next line of Python.
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_Abandoned))
    raise AavalidError(
        f"its simulation took over {seconds:g} s. If it doesn't hang, raise the metric's `timeout_seconds`"
    )
